"""The chunks in which recorders describe a WAV file."""

import struct
from collections.abc import Iterator

from earmark.audio.excerpt import Excerpt
from earmark.audio.readers import id3
from earmark.audio.tags import MAX_TAG_BYTES, MAX_TAGS, Tag

WAMD_TIMESTAMP, WAMD_TIME_EXPANSION = 0x05, 0x0F


def chunk_tags(name: bytes, content: Excerpt) -> Iterator[Tag]:
    match name:
        case b"LIST" | b"guan":
            yield "comment", _text(content, 0, MAX_TAG_BYTES)
        case b"bext":  # Broadcast Wave
            yield "comment", _text(content, 0, 256)
            yield "origination_date", _text(content, 320, 10)
            yield "origination_time", _text(content, 330, 8)
        case b"wamd":
            yield from _wamd(content)
        case b"id3 " | b"ID3 ":
            yield from id3.tags(content)


def _text(content: Excerpt, position: int, count: int) -> str:
    return content.read_at(position, count).decode("latin-1")


def _wamd(content: Excerpt) -> Iterator[Tag]:
    """Wildlife Acoustics' fields: each has a number, a size and a value."""
    position = 0
    for _ in range(MAX_TAGS):
        if len(header := content.read_at(position, 6)) < 6:
            return
        field, size = struct.unpack("<HI", header)
        if field == WAMD_TIMESTAMP:
            yield "timestamp", _text(content, position + 6, min(size, 64))
        elif field == WAMD_TIME_EXPANSION:
            yield "te", str(int.from_bytes(content.read_at(position + 6, 2), "little"))
        position += 6 + size
