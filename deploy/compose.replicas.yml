# Stateless replicas behind nginx, with their bundles in S3.
# docker compose -f docker-compose.yml -f deploy/compose.replicas.yml up --build
x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-earmark}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-${S3_SECRET_KEY:-earmark}}

x-s3: &s3
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-http://s3:8333}
    EARMARK_STORAGE_URL: ${EARMARK_STORAGE_URL:-s3://earmark/bundles}

services:
  api:
    <<: *s3
    ports: !reset []
    volumes: !reset []
    deploy:
      replicas: ${REPLICAS:-2}

  trainer: *s3

  migrate:
    <<: *s3
    depends_on:
      s3: {condition: service_healthy}

  proxy:
    image: nginx:1.28
    restart: unless-stopped
    stop_grace_period: ${EARMARK_DRAIN_SECONDS:-300}s10s
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    volumes: [./deploy/nginx:/etc/nginx/conf.d:ro]
    depends_on:
      api: {condition: service_healthy}

  # Wherever SeaweedFS listens for S3, it also opens a gRPC port that asks for no key. So it has a
  # network of its own, and this proxy passes on the S3 port alone.
  s3:
    image: nginx:1.28
    restart: unless-stopped
    networks: [default, storage]
    volumes: [./deploy/nginx-s3:/etc/nginx/conf.d:ro]
    depends_on:
      storage: {condition: service_healthy, restart: true} # nginx looks its address up once
    healthcheck:
      test: [CMD, curl, --fail, --silent, http://127.0.0.1:8333/status]
      interval: 2s
      retries: 30

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    networks: [storage]
    command: >-
      server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *keys
    volumes: [storage:/data]
    healthcheck:
      test: [CMD, wget, -qO-, http://127.0.0.1:8333/status]
      interval: 2s
      retries: 60

networks:
  storage: {internal: true}

volumes:
  storage:
