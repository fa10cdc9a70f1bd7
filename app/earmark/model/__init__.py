"""What a version is: its manifest, its table of layers, its bundle and its probe."""
