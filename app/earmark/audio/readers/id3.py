"""The ID3 and APE tags that stand before and after the audio in files of many formats."""

from collections.abc import Iterator

from earmark.audio.excerpt import Excerpt
from earmark.audio.tags import MAX_TAG_BYTES, MAX_TAGS, Tag

VERSIONS = (b"ID3\2", b"ID3\3", b"ID3\4")
ENCODINGS = {b"\1": "utf-16", b"\2": "utf-16-be", b"\3": "utf-8"}
EXTENDED_HEADER, HAS_DATA_LENGTH = 0x40, 0x01


def _synchsafe(size: bytes) -> int:
    """A number stored in seven bits of each byte."""
    return sum((byte & 127) << 7 * place for place, byte in enumerate(reversed(size)))


def tag_bytes(file: Excerpt, position: int) -> int:
    """The length of the ID3 or APE tag at `position`, or 0."""
    head = file.read_at(position, 16).ljust(16, b"\0")
    if head.startswith(VERSIONS):
        return 10 + _synchsafe(head[6:10])
    if head.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(head[12:], "little")
    return 128 if head.startswith(b"TAG") else 0


def after_tags(file: Excerpt, position: int) -> Excerpt:
    """The file from `position` on, without the tags in front, which can hide its format."""
    while 0 < (size := tag_bytes(file, position)) < file.size - position:
        position += size
    return file.part(position)


def ends_in_tag(file: Excerpt) -> bool:
    """For the tags that can only be recognised from their end."""
    tail = file.read_at(max(0, file.size - 160), 160)
    return b"APETAGEX" in tail or b"LYRICS" in tail


def tags(file: Excerpt) -> Iterator[Tag]:
    """The comments, user's fields and date in an ID3 tag at the start of the file."""
    for name, content in _frames(file):
        if name in (b"COMM", b"COM", b"TXXX", b"TXX", b"TDRC"):
            data = content.read_at(0, MAX_TAG_BYTES)
            stored = data[4:] if name.startswith(b"COM") else data[1:]  # after a language
            text = stored.decode(ENCODINGS.get(data[:1], "latin-1"), "replace")
            key, _, value = ("date\0" + text if name == b"TDRC" else text).partition("\0")
            yield key, value.strip("\0\ufeff")


def _frames(file: Excerpt) -> Iterator[tuple[bytes, Excerpt]]:
    head = file.read_at(0, 14)
    if len(head) < 14 or not head.startswith(VERSIONS):
        return
    version, position, end = head[3], 10, min(tag_bytes(file, 0), file.size)
    width, header_bytes = (3, 6) if version == 2 else (4, 10)
    number = _synchsafe if version == 4 else int.from_bytes
    if head[5] & EXTENDED_HEADER:
        position += number(head[10:]) + (4 if version == 3 else 0)
    for _ in range(MAX_TAGS):
        header, start = file.read_at(position, header_bytes), position + header_bytes
        position = start + number(header[width : 2 * width])
        if position > end or not header[:width].isalnum():
            return
        if version == 4 and header[9] & HAS_DATA_LENGTH:
            start += 4
        yield header[:width], file.part(start, position)
