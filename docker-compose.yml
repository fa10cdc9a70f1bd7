# docker compose up --build
# docker compose run --rm trainer train /data/birds --name birds
# docker compose --profile listen up
name: earmark

x-environment: &environment
  EARMARK_HOME: /var/lib/earmark # always the volume: any other folder is lost with its container
  EARMARK_DATABASE_URL: ${EARMARK_DATABASE_URL:-postgresql://earmark@database/earmark}
  PGPASSWORD: &password ${POSTGRES_PASSWORD:-earmark}

x-earmark: &earmark
  build: .
  init: true
  env_file: [{path: .env, required: false}] # every EARMARK_* and AWS_* setting that it holds
  environment: *environment
  volumes: [home:/var/lib/earmark]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  api:
    <<: *earmark
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --workers, "${WORKERS:-0}"]
    stop_grace_period: ${EARMARK_DRAIN_SECONDS:-300}s10s # the time to drain, plus ten seconds
    # Classifying needs no key only because the port is on loopback. Change the two together.
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    environment:
      <<: *environment
      EARMARK_ANONYMOUS: ${EARMARK_ANONYMOUS:-true}
      EARMARK_ADMIN_KEY: ${EARMARK_ADMIN_KEY:-}
      EARMARK_DEFAULT_MODEL: ${EARMARK_DEFAULT_MODEL:-}

  trainer:
    <<: *earmark
    profiles: [jobs]
    command: [train, --help]
    healthcheck: {disable: true}
    shm_size: 2gb
    volumes:
      - home:/var/lib/earmark
      - ${DATASETS:-./data}:/data:ro

  listen: # EARMARK_SOURCES in .env names its cameras; see docs/listen.md
    <<: *earmark
    profiles: [listen]
    restart: unless-stopped
    command: [listen, --json, --url, "http://api:8000"]
    healthcheck: {disable: true}
    stop_grace_period: 20s # to tell the receivers that each sound has ended
    depends_on:
      api: {condition: service_healthy}

  migrate:
    <<: *earmark
    command: [migrate]
    healthcheck: {disable: true}
    depends_on:
      database: {condition: service_healthy}

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: earmark
      POSTGRES_PASSWORD: *password
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, because the image's temporary first server answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, earmark]
      interval: 2s
      retries: 30

volumes:
  home:
  database:
