"""Every figure in the docs comes from a command here."""

import earmark  # noqa: F401  (it turns off ONNX Runtime's telemetry, which must come first)

NETWORKS = ["abdoli-16000", "abdoli-gammatone", "compact", "m8"]
