"""Decoding by FFmpeg's libraries, through PyAV."""
