"""A coarse spectrogram: the power in a few bands, step by step."""

from functools import cache
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats, Indices


class Steps(NamedTuple):
    """One row for each step."""

    powers: Floats  # [steps, bands]; a row sums to about the step's mean square
    peaks: Floats


class Analyser:
    """Cuts blocks into steps of about `step_seconds` that do not overlap."""

    def __init__(self, sample_rate: int, step_seconds: float, bands: int) -> None:
        self.size = 2 * max(4, round(sample_rate * step_seconds / 2))
        self._window, self._bins = _design(sample_rate, self.size, bands)
        self._sample_rate, self._rest = sample_rate, np.empty(0, np.float32)
        self.step = self.size / sample_rate

    @property
    def band_edges(self) -> list[float]:
        """In hertz."""
        return [*(self._bins / self.step).tolist(), self._sample_rate / 2]

    def push(self, *blocks: Floats, last: bool = False) -> Steps:
        size = self.size
        filler = -(len(self._rest) + sum(map(len, blocks))) % size if last else 0
        samples = np.concatenate([self._rest, *blocks, np.zeros(filler, np.float32)])
        whole = len(samples) - len(samples) % size
        samples, self._rest = samples[:whole], samples[whole:].copy()
        peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, whole, size))
        steps = samples.reshape(-1, size)
        steps *= self._window
        # Without `norm`, numpy would work in float64, at eight times the cost.
        spectra = np.abs(np.fft.rfft(steps, norm="forward"))
        return Steps(np.add.reduceat(np.square(spectra, out=spectra), self._bins, axis=1), peaks)

    def skip(self, samples: int) -> int:
        """Passes over these, and returns how many steps they end. The next step may lack some."""
        steps, rest = divmod(len(self._rest) + samples, self.size)
        self._rest = np.zeros(rest, np.float32)
        return steps


@cache
def _design(sample_rate: int, size: int, bands: int) -> tuple[Floats, Indices]:
    """The window, and each band's first bin on the mel scale. Low bands are one bin wide."""
    window = np.hanning(size + 1)[:-1]
    window *= np.sqrt(2 / np.mean(window**2))
    hertz = 700 * np.expm1(np.linspace(0, np.log1p(sample_rate / 1400), bands, endpoint=False))
    bins = sorted({max(1, round(each)) for each in hertz * size / sample_rate})
    return window.astype(np.float32), np.array(bins)
