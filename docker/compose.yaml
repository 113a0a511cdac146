# A server with cbf, the demo, and a worker that keeps every recommender in sync. From the project's root:
#   POSTGRES_PASSWORD=... docker compose --file docker/compose.yaml up --build
name: cbf

x-pycbf: &pycbf
  build:
    context: ..
    dockerfile: docker/worker.Dockerfile
  environment:
    PGHOST: db
    PGUSER: postgres
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
  depends_on:
    db:
      condition: service_healthy

services:
  db:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - data:/var/lib/postgresql
      - ./init.sql:/docker-entrypoint-initdb.d/cbf.sql:ro
    shm_size: 256mb
    healthcheck:
      # Over TCP, on which the server does not listen until init.sql has run.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60
    restart: unless-stopped

  demo:
    <<: *pycbf
    command: [demo]

  worker:
    <<: *pycbf
    command: [sync, --watch]
    restart: unless-stopped

volumes:
  data:
