"""Every figure in the docs comes from a command here."""

import app  # noqa: F401  (it turns off ONNX Runtime's telemetry, which must come first)
