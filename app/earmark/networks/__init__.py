"""Each family of networks as tables of layers, and one table of their names."""
