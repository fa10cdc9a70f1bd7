"""Each module turns a foreign model file into a bundle."""
