# Prometheus alert rules for servers that are scraped as the job `earmark`.
groups:
  - name: earmark-service
    rules:
      - alert: EarmarkDown
        expr: up{job="earmark"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's key."

      - alert: EarmarkErrors
        expr: |
          sum by (instance) (rate(earmark_requests_total{route=~"/classify|/embed|/huggingface|/stream", status=~"5.."}[5m]))
            / sum by (instance) (rate(earmark_requests_total{route=~"/classify|/embed|/huggingface|/stream"}[5m]))
            > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests. Its log has their codes."

      - alert: EarmarkRefusing
        expr: |
          sum by (instance) (rate(earmark_requests_total{status="429"}[5m]))
            / sum by (instance) (rate(earmark_requests_total{route=~"/classify|/embed|/huggingface|/stream"}[5m]))
            > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of its requests as overloaded. Add cores or replicas."

      - alert: EarmarkSaturated
        expr: avg_over_time(earmark_in_flight[5m]) / earmark_slots > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has filled {{ $value | humanizePercentage }} of its slots for {{ $labels.kind }}."

      # A load is tried again at least every 30 s, so this lasts for as long as the fault does.
      - alert: EarmarkLoadFailing
        expr: increase(earmark_model_loads_total{outcome="failed"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot load a version. Its /status says which, and why."

      - alert: EarmarkRegistryDown
        expr: earmark_registry_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the registry, so it misses promotions and revoked keys."

  - name: earmark-sound
    rules:
      - alert: EarmarkDeadMicrophone
        expr: earmark_silent_streams > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has streams with no signal: {{ $value }}. Its log names them."

      # For recorders that upload files. It needs five minutes of audio to go by.
      - alert: EarmarkSilentAudio
        expr: |
          sum by (model) (increase(earmark_level_seconds_total{dbfs="-90"}[1h]))
            / (sum by (model) (increase(earmark_level_seconds_total[1h])) > 300)
            > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the audio sent to {{ $labels.model }} has no signal."

      # Each version is held to its model's last week, so a new version that knows less shows too.
      - alert: EarmarkUnknownSoundRising
        expr: |
          sum by (model, version) (increase(earmark_frames_total{kind="unknown"}[1h]))
            / (sum by (model, version) (increase(earmark_frames_total{kind!="silent"}[1h])) > 300)
          > on (model) group_left
          sum by (model) (increase(earmark_frames_total{kind="unknown"}[7d] offset 3h))
            / (sum by (model) (increase(earmark_frames_total{kind!="silent"}[7d] offset 3h)) > 300)
            + 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of what {{ $labels.model }}:{{ $labels.version }} hears is unknown, far more than in the last week."
