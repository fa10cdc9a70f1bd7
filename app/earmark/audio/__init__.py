"""From the bytes of a recording to mono frames."""
