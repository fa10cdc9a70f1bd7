"""Networks as tables of layers. Only `modules` imports PyTorch."""
