"""Matroska and WebM: whether a file ends before its last element does."""

from typing import NamedTuple

from earmark.audio.excerpt import Excerpt

SEGMENT, CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
IN_CLUSTER = (b"\xa3", b"\xa0", b"\xe7", b"\x9b", b"\x75\xa2")
MAX_ELEMENTS = 1000


class Element(NamedTuple):
    name: bytes
    start: int  # of its content
    end: int


def _element(file: Excerpt, position: int) -> tuple[Element, bool]:
    """The element at `position`, and whether its size is known."""
    header = file.read_at(position, 18).ljust(18, b"\1")
    name = header[: 9 - header[0].bit_length()]
    width = 9 - header[len(name)].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(header[len(name) : len(name) + width]) & unknown
    start = position + len(name) + width
    return Element(name, start, start + size), size != unknown


def is_cut(file: Excerpt, last_block_end: int) -> bool:
    segment, sized = _element(file, _element(file, 0)[0].end)
    if segment.name == SEGMENT and sized:
        return segment.end > file.size
    # A live recording has no size, but may end inside a block. FFmpeg omits a block's header.
    position = last_block_end + 4
    for _ in range(MAX_ELEMENTS):
        element, _ = _element(file, position)
        if element.name != CLUSTER and element.name not in IN_CLUSTER:
            break
        position = element.start if element.name == CLUSTER else element.end
    return position > file.size
