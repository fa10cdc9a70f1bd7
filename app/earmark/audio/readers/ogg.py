"""Ogg's pages: where a chained file begins, and whether any page is broken."""

import zlib

from earmark.audio.excerpt import Excerpt

FIRST_PAGE = b"OggS\0\2"
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
SCAN_BYTES = 1 << 20


def _page_end(file: Excerpt, position: int) -> int:
    header = file.read_at(position, 27 + 255).ljust(27, b"\0")
    return position + 27 + header[26] + sum(header[27 : 27 + header[26]])


def _page_is_intact(file: Excerpt, position: int) -> bool:
    """Ogg's checksum is zlib's with the bits in the other order."""
    page = file.read_at(position, _page_end(file, position) - position).translate(REVERSED_BITS)
    checksum = zlib.crc32(page[:22] + bytes(4) + page[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum.to_bytes(4) == page[22:26]


def next_file(file: Excerpt) -> int | None:
    """Where the second of several Ogg files, joined end to end, begins."""
    if file.read_at(0, 4) != b"OggS":
        return None
    position = 0
    while file.read_at(position, len(FIRST_PAGE)) == FIRST_PAGE:
        position = _page_end(file, position)
    position = max(1, position)
    step = 4096  # growing, so that many short links cost no more than a long one
    while position < file.size:
        if (at := file.read_at(position, step + len(FIRST_PAGE)).find(FIRST_PAGE)) >= 0:
            return position + at
        position, step = position + step, min(4 * step, SCAN_BYTES)
    return None


def is_intact(file: Excerpt, start: int, end: int) -> bool:
    """Whether whole pages reach `end`, or one marked as the last. Many recorders mark none."""
    while start < end and _page_is_intact(file, start):
        marked_last = file.read_at(start + 5, 1)[0] & 4
        start = end if marked_last else _page_end(file, start)
    return start >= end
