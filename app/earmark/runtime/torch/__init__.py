"""The GPU runner, and the plain PyTorch network that every runner must agree with."""
