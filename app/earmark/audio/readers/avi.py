"""AVI: whether a file is shorter than its header says."""

from earmark.audio.excerpt import Excerpt


def is_cut(file: Excerpt) -> bool:
    return file.size < int.from_bytes(file.read_at(4, 4), "little", signed=True)
