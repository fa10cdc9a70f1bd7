"""What FFmpeg does not tell about a file's bytes: joins, tags, missing ends and index sizes."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from earmark.audio.excerpt import Excerpt

OGG_FIRST_PAGE = b"OggS\0\2"
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
SCAN_BYTES = 1 << 20
MAX_BOXES = 1000
MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
MATROSKA_SEGMENT, MATROSKA_CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
MATROSKA_IN_CLUSTER = (b"\xa3", b"\xa0", b"\xe7", b"\x9b", b"\x75\xa2")
MP3_KBPS = {
    1152: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    576: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}


def tag_bytes(file: Excerpt, position: int) -> int:
    """The length of the ID3 or APE tag at `position`, or 0."""
    head = file.read_at(position, 16).ljust(16, b"\0")
    if head.startswith((b"ID3\2", b"ID3\3", b"ID3\4")):
        return 10 + sum((byte & 127) << 7 * place for place, byte in enumerate(head[9:5:-1]))
    if head.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(head[12:], "little")
    return 128 if head.startswith(b"TAG") else 0


def mp3_samples(file: Excerpt) -> int | None:
    """The length in an mp3's Xing or VBRI header. Without one, FFmpeg's duration is a guess."""
    frame = file.read_at(0, 64).ljust(64, b"\0")
    samples_per_frame = 1152 if frame[1] & 8 else 576
    for name, offset in ((b"Xing", 8), (b"Info", 8), (b"VBRI", 14)):
        if (at := frame.find(name)) > 0 and (name == b"VBRI" or frame[at + 7 : at + 8] > b"\0"):
            return int.from_bytes(frame[at + offset : at + offset + 4]) * samples_per_frame
    return None


def after_tags(file: Excerpt, position: int) -> Excerpt:
    """The file from `position` on, without the tags in front, which can hide its format."""
    while 0 < (size := tag_bytes(file, position)) < file.size - position:
        position += size
    return file.part(position)


def is_bare_aac(file: Excerpt) -> bool:
    return int.from_bytes(file.read_at(0, 2)) & 0xFFF6 == 0xFFF0


def ends_in_tag(file: Excerpt) -> bool:
    """For the tags that can only be recognised from their end."""
    tail = file.read_at(max(0, file.size - 160), 160)
    return b"APETAGEX" in tail or b"LYRICS" in tail


def mp3_is_cut(file: Excerpt, last_frame_start: int, sample_rate: int) -> bool:
    header = file.read_at(last_frame_start, 3).ljust(3, b"\0")
    samples = 1152 if header[1] & 8 else 576
    frame_bytes = samples * MP3_KBPS[samples][header[2] >> 4] * 125 // sample_rate
    return header[1] & 6 == 2 and last_frame_start + frame_bytes > file.size  # layer III only


def _ogg_page_end(file: Excerpt, position: int) -> int:
    header = file.read_at(position, 27 + 255).ljust(27, b"\0")
    return position + 27 + header[26] + sum(header[27 : 27 + header[26]])


def _ogg_page_is_sound(file: Excerpt, position: int) -> bool:
    """Ogg's checksum is zlib's with the bits in the other order."""
    page = file.read_at(position, _ogg_page_end(file, position) - position).translate(REVERSED_BITS)
    checksum = zlib.crc32(page[:22] + bytes(4) + page[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum.to_bytes(4) == page[22:26]


def next_file(file: Excerpt) -> int | None:
    """Where the second of several Ogg or MP4 files, joined end to end, begins."""
    if file.read_at(0, 4) != b"OggS":
        seen = set()
        for box in mp4_boxes(file, 0, file.size):
            if box.name == b"ftyp" and b"moov" in seen:
                return box.start - 8
            seen.add(box.name)
        return None
    position = 0
    while file.read_at(position, len(OGG_FIRST_PAGE)) == OGG_FIRST_PAGE:
        position = _ogg_page_end(file, position)
    position = max(1, position)
    step = 4096  # growing, so that many short links cost no more than a long one
    while position < file.size:
        if (at := file.read_at(position, step + len(OGG_FIRST_PAGE)).find(OGG_FIRST_PAGE)) >= 0:
            return position + at
        position, step = position + step, min(4 * step, SCAN_BYTES)
    return None


def ogg_is_sound(file: Excerpt, start: int, end: int) -> bool:
    """Whether whole pages reach `end`, or one marked as the last. Many recorders mark none."""
    while start < end and _ogg_page_is_sound(file, start):
        marked_last = file.read_at(start + 5, 1)[0] & 4
        start = end if marked_last else _ogg_page_end(file, start)
    return start >= end


class Box(NamedTuple):
    name: bytes
    start: int  # of its content
    end: int


def mp4_boxes(file: Excerpt, start: int, end: int) -> Iterator[Box]:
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


def _mp4_find(file: Excerpt, start: int, end: int, *path: bytes) -> Iterator[Box]:
    for box in mp4_boxes(file, start, min(end, file.size)):
        if box.name == path[0]:
            yield from _mp4_find(file, box.start, box.end, *path[1:]) if path[1:] else [box]


def mp4_packets(file: Excerpt) -> int:
    """How many packets an MP4's index lists. FFmpeg keeps an entry for each in memory."""
    count = 0
    for table in _mp4_find(file, 0, file.size, b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        heads = {
            box.name: struct.unpack(">4I", file.read_at(box.start, 16).ljust(16, b"\0"))
            for box in mp4_boxes(file, table.start, table.end)
        }
        listed = (heads.get(b"stsz") or heads.get(b"stz2") or (0, 0, 0))[2]
        lists_single_samples = heads.get(b"stts", ())[1::2] == (1, 1)  # PCM, which FFmpeg groups
        count += listed // 1024 if lists_single_samples else listed
    return count


def _matroska_element(file: Excerpt, position: int) -> tuple[Box, bool]:
    """The element at `position`, and whether its size is known."""
    header = file.read_at(position, 18).ljust(18, b"\1")
    name = header[: 9 - header[0].bit_length()]
    width = 9 - header[len(name)].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(header[len(name) : len(name) + width]) & unknown
    start = position + len(name) + width
    return Box(name, start, start + size), size != unknown


def matroska_is_cut(file: Excerpt, last_block_end: int) -> bool:
    segment, sized = _matroska_element(file, _matroska_element(file, 0)[0].end)
    if segment.name == MATROSKA_SEGMENT and sized:
        return segment.end > file.size
    # A live recording has no size, but may end inside a block. FFmpeg omits a block's header.
    position = last_block_end + 4
    for _ in range(MAX_BOXES):
        element, _ = _matroska_element(file, position)
        if element.name != MATROSKA_CLUSTER and element.name not in MATROSKA_IN_CLUSTER:
            break
        position = element.start if element.name == MATROSKA_CLUSTER else element.end
    return position > file.size


def declares_more_bytes(file: Excerpt) -> bool:
    """For the containers whose duration FFmpeg would shorten to fit a cut-off file."""
    head = file.read_at(0, 24)
    if head.startswith(b"riff"):  # Wave64
        return file.size < int.from_bytes(head[16:], "little", signed=True) < 2**62
    if head[8:12] == b"AVI ":
        return file.size < int.from_bytes(head[4:8], "little", signed=True)
    if head.startswith(b"caff"):
        position = 8
        for _ in range(MAX_BOXES):
            chunk = file.read_at(position, 12)
            if len(chunk) < 12 or (size := int.from_bytes(chunk[4:], signed=True)) < 0:
                return position > file.size
            position += 12 + size
    return any(box.name == b"mdat" and box.end > file.size for box in mp4_boxes(file, 0, file.size))
