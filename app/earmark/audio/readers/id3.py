"""The ID3 and APE tags that stand before and after the audio in files of many formats."""

from earmark.audio.excerpt import Excerpt


def tag_bytes(file: Excerpt, position: int) -> int:
    """The length of the ID3 or APE tag at `position`, or 0."""
    head = file.read_at(position, 16).ljust(16, b"\0")
    if head.startswith((b"ID3\2", b"ID3\3", b"ID3\4")):
        return 10 + sum((byte & 127) << 7 * place for place, byte in enumerate(head[9:5:-1]))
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
