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
        self._size = 2 * max(4, round(sample_rate * step_seconds / 2))
        self._window, self._bins = _design(sample_rate, self._size, bands)
        self._rest = np.empty(0, np.float32)
        self.step = self._size / sample_rate
        self.band_edges = [*(self._bins / self.step).tolist(), sample_rate / 2]  # in hertz

    def push(self, samples: Floats, *, last: bool = False) -> Steps:
        if len(self._rest) or last:
            filler = np.zeros(-(len(self._rest) + len(samples)) % self._size * last, np.float32)
            samples = np.concatenate([self._rest, samples, filler])
        whole = len(samples) - len(samples) % self._size
        steps, self._rest = samples[:whole].reshape(-1, self._size), samples[whole:].copy()
        spectra = np.abs(np.fft.rfft(steps * self._window, norm="forward"))
        powers = np.add.reduceat(np.square(spectra, out=spectra), self._bins, axis=1)
        return Steps(powers, np.abs(steps).max(axis=1))


@cache
def _design(sample_rate: int, size: int, bands: int) -> tuple[Floats, Indices]:
    """The window, and each band's first bin on the mel scale. Low bands are one bin wide."""
    window = np.hanning(size + 1)[:-1]
    window *= np.sqrt(2 / np.mean(window**2))
    hertz = 700 * np.expm1(np.linspace(0, np.log1p(sample_rate / 1400), bands, endpoint=False))
    bins = np.unique(np.rint(hertz * size / sample_rate).clip(min=1)).astype(np.int64)
    return window.astype(np.float32), bins
