"""Work on many files: on this machine, on a server or on Ray."""
