"""Collects a decoder's small frames into blocks."""

import numpy as np
from av.audio.fifo import AudioFifo
from av.audio.format import AudioFormat
from av.audio.frame import AudioFrame
from av.audio.layout import AudioLayout

from earmark.audio.blocks import Block, block_samples, to_block
from earmark.audio.limits import AudioLimits

SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class BlockBuffer:
    """Frames wait in FFmpeg's queue, since to look at one from Python costs more than its copy."""

    def __init__(self, limits: AudioLimits, *, lossy: bool) -> None:
        self._limits, self._lossy = limits, lossy
        self._queue = AudioFifo()
        self.sample_rate = 0
        self.ready: list[Block] = []

    def add(self, frame: AudioFrame) -> None:
        frame.pts = None  # or the queue would refuse a frame that follows a gap
        if not self.sample_rate:
            self.expect(frame)
        try:
            self._queue.write(frame)
        except ValueError:  # its format, rate or channels are new
            self.expect(frame)
            self._queue.write(frame)
        while self._queue.samples > self._block_samples:
            self._take(self._block_samples)

    def expect(self, frame: AudioFrame) -> None:
        """Starts a block in this frame's format."""
        self._limits.check_format(frame.sample_rate, frame.layout.nb_channels)
        self.flush()
        self._queue = AudioFifo()
        self._format, self._layout, self.sample_rate = frame.format, frame.layout, frame.sample_rate
        self._dtype = np.dtype(SAMPLE_TYPES[frame.format.name.removesuffix("p")])
        self._block_samples = block_samples(frame.layout.nb_channels)

    def add_silence(self, count: int) -> None:
        self.add(silent_frame(self._format, self._layout, self.sample_rate, count))

    def flush(self, padding: int = 0) -> None:
        """`padding` samples at the end are dropped."""
        if (count := self._queue.samples - padding) > 0:
            self._take(count)
        self._queue.read()

    def _take(self, count: int) -> None:
        frame = self._queue.read(count)
        assert frame
        planes = [np.frombuffer(memoryview(plane), self._dtype) for plane in frame.planes]
        stored = np.stack(planes) if len(planes) > 1 else planes[0].reshape(count, -1).T
        self.ready.append(to_block(stored, self.sample_rate, lossy=self._lossy))


def silent_frame(
    format: AudioFormat | str, layout: AudioLayout | str, sample_rate: int, count: int
) -> AudioFrame:
    frame = AudioFrame(format, layout, count)
    frame.sample_rate = sample_rate
    zero = b"\x80" if frame.format.name.startswith("u8") else b"\0"
    for plane in frame.planes:
        plane.update(zero * plane.buffer_size)
    return frame
