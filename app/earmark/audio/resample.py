"""Brings a stream of mono blocks to a network's sample rate."""

import numpy as np
import soxr

from earmark.arrays import Floats

NOTHING = np.empty(0, np.float32)


class Resampler:
    """The output does not depend on how the input is cut into blocks."""

    def __init__(self, target_rate: int) -> None:
        self._target_rate = self._source_rate = target_rate
        self._stream: soxr.ResampleStream | None = None

    def push(self, samples: Floats, sample_rate: int) -> Floats:
        if sample_rate != self._source_rate:
            tail = self.flush()
            self._source_rate = sample_rate
            if sample_rate != self._target_rate:
                self._stream = soxr.ResampleStream(sample_rate, self._target_rate, 1, quality="HQ")
            if len(tail):
                return np.concatenate([tail, self.push(samples, sample_rate)])
        return self._stream.resample_chunk(samples) if self._stream else samples

    def flush(self) -> Floats:
        """Returns what the filter still holds. Call it once the input has ended."""
        stream, self._stream, self._source_rate = self._stream, None, self._target_rate
        return stream.resample_chunk(NOTHING, last=True) if stream else NOTHING
