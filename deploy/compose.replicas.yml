# Stateless replicas behind nginx, with their bundles in S3.
# docker compose -f docker-compose.yml -f deploy/compose.replicas.yml up --build
x-keys: &keys
  AWS_ACCESS_KEY_ID: earmark
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-earmark}

x-s3: &s3
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://storage:8333
    EARMARK_STORAGE_URL: s3://earmark/bundles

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
      storage: {condition: service_healthy}

  proxy:
    image: nginx:1.28
    restart: unless-stopped
    stop_grace_period: 310s
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    volumes: [./deploy/nginx:/etc/nginx/conf.d:ro]
    depends_on:
      api: {condition: service_healthy}

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: >- # only its S3 port, which asks for the keys, is open to the other containers
      server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *keys
    volumes: [storage:/data]
    healthcheck:
      test: [CMD, wget, -qO-, http://127.0.0.1:8333/status]
      interval: 2s
      retries: 60

volumes:
  storage:
