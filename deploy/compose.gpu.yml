# docker compose -f docker-compose.yml -f deploy/compose.gpu.yml up --build
x-gpu: &gpu
  build:
    args: {VARIANT: cuda}
  environment:
    EARMARK_DEVICE: ${EARMARK_DEVICE:-cuda} # so that a missing GPU is an error, not a slow service
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  api:
    <<: *gpu
    # One process cannot decode audio as fast as a GPU scores it.
    command: [serve, --host, 0.0.0.0, --workers, "${WORKERS:-4}"]

  trainer: *gpu
