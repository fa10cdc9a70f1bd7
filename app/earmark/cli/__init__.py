"""The commands that serve, classify and manage."""
