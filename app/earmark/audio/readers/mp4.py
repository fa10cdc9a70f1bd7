"""The boxes of MP4, M4A and MOV: joins, missing ends, edits and the size of the index."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from earmark.audio.excerpt import Excerpt

MAX_BOXES = 1000
MAX_PADDING_SECONDS = 0.2  # that an encoder adds at either end
EMPTY_EDIT = -1  # a pause, as before sound that begins late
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


def most_edits(file: Excerpt) -> int:
    """The length of the longest edit list."""
    lists = _find(file, 0, file.size, b"moov", b"trak", b"edts", b"elst")
    return max((int.from_bytes(file.read_at(box.start + 4, 4)) for box in lists), default=0)


def audio_is_edited(file: Excerpt) -> bool:
    """Whether an edit list does more to an audio track than delay it and trim its padding."""
    movie = _content(file, 0, file.size, b"moov", b"mvhd")
    for track in _find(file, 0, file.size, b"moov", b"trak"):
        inside = partial(_content, file, track.start, track.end)
        edits = _edits(inside(b"edts", b"elst"))
        if not edits or inside(b"mdia", b"hdlr")[8:12] != b"soun":
            continue
        if len(edits) > 1 and edits[0][1] == EMPTY_EDIT:
            del edits[0]
        (length, start), *others = edits
        ticks_per_second, stored_ticks = _timing(inside(b"mdia", b"mdhd"))
        kept_seconds = length / _timing(movie)[0]
        lost_seconds = max(start, stored_ticks - kept_seconds * ticks_per_second) / ticks_per_second
        if others or lost_seconds > MAX_PADDING_SECONDS:
            return True
    return False


def _content(file: Excerpt, start: int, end: int, *path: bytes) -> bytes:
    """The first 128 bytes of a box, or zeros."""
    box = next(_find(file, start, end, *path), None)
    return (file.read_at(box.start, 128) if box else b"").ljust(128, b"\0")


def _timing(header: bytes) -> tuple[int, int]:
    """The ticks in a second, and in all, by the header of a movie or of a track's media."""
    ticks_per_second, ticks = struct.unpack_from(">20xIQ" if header[0] else ">12xII", header)
    return max(1, ticks_per_second), ticks


def _edits(edit_list: bytes) -> list[tuple[int, int]]:
    """The length and the start of the first three edits."""
    edit = struct.Struct(">Qq4x" if edit_list[0] else ">Ii4x")
    count = min(3, int.from_bytes(edit_list[4:8]))
    return list(edit.iter_unpack(edit_list[8 : 8 + count * edit.size]))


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
