"""The boxes of MP4, M4A and MOV: joins, missing ends and the size of the index."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from earmark.audio.excerpt import Excerpt

MAX_BOXES = 1000
FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")


class Box(NamedTuple):
    name: bytes
    start: int  # of its content
    end: int


def boxes(file: Excerpt, start: int, end: int) -> Iterator[Box]:
    for _ in range(MAX_BOXES):
        header = file.read_at(start, 16)
        size, name, header_bytes = int.from_bytes(header[:4]), header[4:8], 8
        if size == 1:
            size, header_bytes = int.from_bytes(header[8:]), 16
        size = size or end - start
        if start + 8 > end or size < header_bytes or not name.isalnum():
            return
        yield Box(name, start + header_bytes, start + size)
        start += size


def _find(file: Excerpt, start: int, end: int, *path: bytes) -> Iterator[Box]:
    for box in boxes(file, start, min(end, file.size)):
        if box.name == path[0]:
            yield from _find(file, box.start, box.end, *path[1:]) if path[1:] else [box]


def listed_packets(file: Excerpt) -> int:
    """How many packets an MP4's index lists. FFmpeg keeps an entry for each in memory."""
    count = 0
    for table in _find(file, 0, file.size, b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        heads = {
            box.name: struct.unpack(">4I", file.read_at(box.start, 16).ljust(16, b"\0"))
            for box in boxes(file, table.start, table.end)
        }
        listed = (heads.get(b"stsz") or heads.get(b"stz2") or (0, 0, 0))[2]
        lists_single_samples = heads.get(b"stts", ())[1::2] == (1, 1)  # PCM, which FFmpeg groups
        count += listed // 1024 if lists_single_samples else listed
    return count


def next_file(file: Excerpt) -> int | None:
    """Where the second of several MP4 files, joined end to end, begins."""
    seen = set()
    for box in boxes(file, 0, file.size):
        if box.name == b"ftyp" and b"moov" in seen:
            return box.start - 8
        seen.add(box.name)
    return None


def is_cut(file: Excerpt) -> bool:
    return any(box.name == b"mdat" and box.end > file.size for box in boxes(file, 0, file.size))
