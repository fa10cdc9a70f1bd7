"""A reader for each kind of container."""
