"""What a file says about itself, in the same form whatever container held it."""

Tag = tuple[str, str]  # a name and its text. Names repeat, and come in any case.

MAX_TAGS = 1000
MAX_TAG_BYTES = 1 << 16
