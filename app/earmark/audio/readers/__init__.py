"""A file for each container.

`wav` and `flac` give samples themselves. `ffmpeg` decodes everything else, and the other files
find in a container's bytes what FFmpeg does not tell: joins, tags, missing ends and index sizes.
"""
