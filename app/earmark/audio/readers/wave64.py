"""Wave64: whether a file is shorter than its header says."""

from earmark.audio.excerpt import Excerpt


def is_cut(file: Excerpt) -> bool:
    return file.size < int.from_bytes(file.read_at(16, 8), "little", signed=True) < 2**62
