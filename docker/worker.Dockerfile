# pycbf, to run the jobs. Build from the project's root:
#   docker build --file docker/worker.Dockerfile --tag cbf-worker .
FROM python:3.12-slim
WORKDIR /cbf
COPY pyproject.toml pyproject.toml
COPY README.md README.md
COPY LICENSE LICENSE
COPY migrations migrations
COPY sql sql
COPY pycbf pycbf
# Name any extras with --build-arg PACKAGE='.[models]'.
ARG PACKAGE=.
RUN pip install --no-cache-dir "$PACKAGE"

# Compiled search loops and downloaded models are cached under HOME.
USER nobody
ENV HOME=/tmp
ENTRYPOINT ["pycbf"]
CMD ["sync", "--watch"]
