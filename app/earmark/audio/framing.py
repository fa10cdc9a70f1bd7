"""Where a recording's frames lie, in whole samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
from earmark.model.manifest import Padding


class Stretch(NamedTuple):
    """Contiguous audio that holds whole frames."""

    offset: int  # of `samples` in the recording
    samples: Floats
    starts: Indices  # of the frames in `samples`


def pad(samples: Floats, frame_samples: int, padding: Padding) -> Floats:
    """Fill out a recording that is shorter than one frame."""
    if len(samples) >= frame_samples or (padding == "none" and len(samples)):
        return samples
    if padding == "repeat":
        return np.resize(samples, frame_samples)
    padded = np.zeros(frame_samples, samples.dtype)
    padded[: len(samples)] = samples
    return padded


def audible(stretch: Stretch, frame_samples: int, floor: float) -> NDArray[np.bool_]:
    """Which frames have a peak of at least `floor`."""
    _, samples, starts = stretch
    middle = min(frame_samples, len(samples)) // 2
    # In most frames one sample is enough to tell.
    heard: NDArray[np.bool_] = np.abs(samples[starts + middle]) >= floor
    for index in (~heard).nonzero()[0].tolist():
        frame = samples[starts[index] : starts[index] + frame_samples]
        heard[index] = frame.max() >= floor or -frame.min() >= floor
    return heard


class Framer:
    """Gathers blocks into stretches of `span_frames` frames, so that where they are cut depends on
    the recording alone. An `eager` one gives every frame as soon as it is whole.

    It keeps the blocks without copying them, so they must not be written to afterwards.
    """

    def __init__(
        self,
        frame_samples: int,
        hop_samples: int,
        padding: Padding,
        span_frames: int,
        *,
        eager: bool = False,
    ) -> None:
        self._frame, self._hop, self._padding = frame_samples, hop_samples, padding
        self._span_frames = span_frames
        self._least_frames = 1 if eager else span_frames
        self._blocks: list[Floats] = []  # the recording's newest samples
        self._next_start = 0
        self.total_samples = 0

    def push(self, samples: Floats) -> list[Stretch]:
        if len(samples):
            self._blocks.append(samples)
            self.total_samples += len(samples)
        stretches = []
        while (frames := self._whole_frames()) >= self._least_frames:
            stretches.append(self._cut(min(frames, self._span_frames)))
        return stretches

    def finish(self) -> list[Stretch]:
        """The remaining frames. If audio is left over, one more ends where the recording ends."""
        only = np.zeros(1, np.int64)
        if self.total_samples < self._frame:
            samples = np.concatenate([np.empty(0, np.float32), *self._blocks])
            return [Stretch(0, pad(samples, self._frame, self._padding), only)]
        stretches = [self._cut(frames)] if (frames := self._whole_frames()) else []
        last_start = self.total_samples - self._frame
        if last_start % self._hop:
            stretches.append(Stretch(last_start, self._from(last_start), only))
        return stretches

    def _whole_frames(self) -> int:
        return max(0, (self.total_samples - self._next_start - self._frame) // self._hop + 1)

    def _cut(self, frames: int) -> Stretch:
        offset, length = self._next_start, (frames - 1) * self._hop + self._frame
        samples = self._from(offset)[:length]
        self._next_start += frames * self._hop
        # The last frame may reach back to just after the start of the newest one.
        self._blocks = [self._from(self._next_start - self._hop)]
        return Stretch(offset, samples, np.arange(0, frames * self._hop, self._hop))

    def _from(self, position: int) -> Floats:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0][position - self.total_samples :]
