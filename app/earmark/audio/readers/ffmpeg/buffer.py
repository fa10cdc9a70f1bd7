"""Collects a decoder's small frames into blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from av.audio.frame import AudioFrame

from earmark.audio.blocks import Block, block_samples, to_block
from earmark.audio.limits import AudioLimits

SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class BlockBuffer:
    """Copies each frame once, and without numpy, whose calls cost more than such a copy."""

    def __init__(self, limits: AudioLimits, *, lossy: bool) -> None:
        self._limits, self._lossy = limits, lossy
        self._format: tuple[str, int, int] | None = None
        self._count = self._capacity = 0
        self._planes: list[memoryview] = []
        self.sample_rate = 0
        self.ready: list[Block] = []

    def add(self, frame: AudioFrame) -> None:
        if (frame.format.name, frame.layout.nb_channels, frame.sample_rate) != self._format:
            self.expect(frame)
        self._copy(frame.planes, frame.samples)

    def expect(self, frame: AudioFrame) -> None:
        """Starts a block in this frame's format."""
        name, channels, rate = frame.format.name, frame.layout.nb_channels, frame.sample_rate
        self._limits.check_format(rate, channels)
        self.flush()
        self._format, self.sample_rate = (name, channels, rate), rate
        self._dtype = np.dtype(SAMPLE_TYPES[name.removesuffix("p")])
        self._channels, self._planar = channels, frame.format.is_planar
        self._stride = self._dtype.itemsize * (1 if self._planar else channels)

    def add_silence(self, count: int) -> None:
        zeros = (b"\x80" if self._dtype.kind == "u" else b"\0") * (count * self._stride)
        self._copy([zeros] * (self._channels if self._planar else 1), count)

    def drop_last(self, count: int) -> None:
        self._count -= min(count, self._count)

    def flush(self) -> None:
        if self._count:
            stored = self._buffer[:, : self._count]
            self.ready.append(to_block(stored, self.sample_rate, lossy=self._lossy))
        self._count, self._capacity, self._planes = 0, 0, []

    def _copy(self, planes: Sequence[Any], count: int) -> None:
        stride = self._stride
        while count > (room := self._capacity - self._count):
            self._copy(planes, room)
            planes, count = [memoryview(plane)[room * stride :] for plane in planes], count - room
            self._renew()
        at, size = self._count * stride, count * stride
        for index, target in enumerate(self._planes):
            target[at : at + size] = memoryview(planes[index])[:size]
        self._count += count

    def _renew(self) -> None:
        self.flush()
        self._capacity = block_samples(self._channels)
        planes = np.empty(
            (self._channels if self._planar else 1, self._capacity * self._stride), "B"
        )
        self._planes = [plane.data for plane in planes]
        samples = planes.view(self._dtype)
        self._buffer = samples if self._planar else samples.reshape(-1, self._channels).T
