"""The outline of a recording, for drawing it without decoding it again."""

import numpy as np

from earmark.arrays import Floats
from earmark.inference.results import Waveform

STEPS_PER_SECOND = 100


class Outline:
    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._step_samples = sample_rate, sample_rate // STEPS_PER_SECOND
        self._offset = 0
        self._rest = np.empty(0, np.float32)

    def push(self, samples: Floats, *, last: bool) -> Waveform | None:
        levels = np.concatenate([self._rest, np.abs(samples)])
        used = len(levels) if last else len(levels) - len(levels) % self._step_samples
        start = self._offset / self._sample_rate
        self._rest, self._offset = levels[used:], self._offset + used
        if not used:
            return None
        peaks = np.maximum.reduceat(levels[:used], np.arange(0, used, self._step_samples))
        return Waveform(start, self._step_samples / self._sample_rate, peaks)
