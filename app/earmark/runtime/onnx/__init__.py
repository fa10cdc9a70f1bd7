"""The CPU runner, on ONNX Runtime."""
