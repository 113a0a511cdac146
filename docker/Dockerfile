# PostgreSQL with pgvector and cbf. Build from the project's root:
#   docker build --file docker/Dockerfile --tag cbf .
ARG PG_MAJOR=18

FROM python:3.12-slim AS scripts
WORKDIR /cbf
COPY sql sql
COPY pycbf/store/scripts.py pycbf/store/scripts.py
RUN python3 pycbf/store/scripts.py extension

FROM pgvector/pgvector:pg${PG_MAJOR}
ARG PG_MAJOR
COPY --from=scripts /cbf/extension/ /usr/share/postgresql/${PG_MAJOR}/extension/
