"""Core Audio files: whether one ends before its last chunk does."""

from earmark.audio.excerpt import Excerpt

MAX_CHUNKS = 1000


def is_cut(file: Excerpt) -> bool:
    position = 8
    for _ in range(MAX_CHUNKS):
        chunk = file.read_at(position, 12)
        if len(chunk) < 12 or (size := int.from_bytes(chunk[4:], signed=True)) < 0:
            break
        position += 12 + size
    return position > file.size
