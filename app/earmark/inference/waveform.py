"""The outline and the spectrogram of a recording, for drawing it without decoding it again."""

import numpy as np

from earmark.arrays import Floats
from earmark.inference.results import Spectrum, Waveform
from earmark.inference.spectrogram import Analyser

STEPS_PER_SECOND = 100
SPECTRUM_STEP_SECONDS, SPECTRUM_BANDS = 0.032, 64


class Outline:
    def __init__(self, sample_rate: int, thresholds: dict[str, float]) -> None:
        self._sample_rate, self._step_samples = sample_rate, sample_rate // STEPS_PER_SECOND
        self._analyser = Analyser(sample_rate, SPECTRUM_STEP_SECONDS, SPECTRUM_BANDS)
        self._thresholds = thresholds
        self._offset = self._spectra = 0
        self._rest = np.empty(0, np.float32)

    def push(self, samples: Floats, *, last: bool) -> Waveform | None:
        samples = np.concatenate([self._rest, samples])
        used = len(samples) if last else len(samples) - len(samples) % self._step_samples
        offset, self._rest, self._offset = self._offset, samples[used:], self._offset + used
        if not used:
            return None
        peaks = np.maximum.reduceat(np.abs(samples[:used]), np.arange(0, used, self._step_samples))
        analyser, rate = self._analyser, self._sample_rate
        levels = 10 * np.log10(analyser.push(samples[:used], last=last).powers + np.float32(1e-12))
        spectrum = Spectrum(
            self._spectra * analyser.step, analyser.step, analyser.band_edges, levels
        )
        self._spectra += len(levels)
        thresholds = None if offset else self._thresholds
        return Waveform(offset / rate, self._step_samples / rate, peaks, spectrum, thresholds)
