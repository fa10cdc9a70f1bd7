"""A microphone or a camera's feed in; webhooks and MQTT out."""
