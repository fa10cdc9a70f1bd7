"""A range of a file, as a file of its own."""

import math
import os
from typing import BinaryIO, Self


class Excerpt:
    """Several can read one file in turn. It has no name, so only content decides a format."""

    def __init__(self, file: BinaryIO, start: int = 0, end: int | None = None) -> None:
        self._file, self._start, self._position = file, start, 0
        self.size = max(0, (file.seek(0, os.SEEK_END) if end is None else end) - start)
        self.allowance = math.inf  # the bytes that `read` gives before it feigns the end

    def part(self, start: int, end: int | None = None) -> Self:
        end = self.size if end is None else end
        return type(self)(self._file, self._start + start, self._start + end)

    def read_at(self, position: int, count: int) -> bytes:
        if not 0 <= position < self.size:
            return b""
        self._file.seek(self._start + position)
        return self._file.read(min(count, self.size - position))

    def read(self, count: int) -> bytes:
        data = self.read_at(self._position, count) if self.allowance > 0 else b""
        self.allowance -= len(data)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Fails as C does, with -1: an exception cannot pass through FFmpeg."""
        position = offset + (0, self._position, self.size)[whence]
        if not 0 <= position < 2**62:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position
