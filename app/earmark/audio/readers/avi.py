"""AVI: sizes that the file is too short for."""

from earmark.audio.excerpt import Excerpt

MAX_CHUNKS = 1000


def is_cut(file: Excerpt) -> bool:
    return file.size < int.from_bytes(file.read_at(4, 4), "little", signed=True)


def tags_outrun_file(file: Excerpt) -> bool:
    """FFmpeg would set aside as much memory as they claim."""
    if file.read_at(8, 3) != b"AVI":
        return False
    position = 12
    for _ in range(MAX_CHUNKS):
        header = file.read_at(position, 12)
        is_list, size = header.startswith(b"LIST"), int.from_bytes(header[4:8], "little")
        if len(header) < 12 or (is_list and header.endswith(b"movi")):
            break
        if is_list and header.endswith(b"INFO") and size > file.size:
            return True
        position += 12 if is_list else 8 + size + size % 2
    return False
