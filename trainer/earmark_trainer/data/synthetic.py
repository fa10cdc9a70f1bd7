"""Featureless sounds that any microphone may pick up: hiss, rumble, mains hum and whistles."""

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats

KINDS = "hiss", "hum", "tone"


def featureless(sample_rate: int, samples: int, count: int, seed: int = 0) -> Floats:
    """(count, samples): each of `KINDS` in turn, at levels from -65 to -5 dBFS."""
    rng = np.random.default_rng(seed)
    seconds = np.arange(samples) / sample_rate
    sounds = np.empty((count, samples), np.float32)
    for index in range(count):
        sound = (_noise, _hum, _tone)[index % 3](seconds, sample_rate, rng)
        if rng.random() < 0.4:
            sound = sound / sound.std() + rng.normal(0, 10 ** rng.uniform(-3, -0.5), samples)
        sounds[index] = np.clip(sound / sound.std() * 10 ** (rng.uniform(-65, -5) / 20), -1, 1)
    return sounds


Signal = NDArray[np.float64]


def _noise(seconds: Signal, sample_rate: int, rng: np.random.Generator) -> Signal:
    """White, pink, brown or something between, at times cut off as by a lower sample rate."""
    hertz = np.fft.rfftfreq(len(seconds), 1 / sample_rate).clip(min=20)
    slope = rng.choice([0, 0, 1, 2, rng.uniform(-1, 2)])
    spectrum = np.fft.rfft(rng.standard_normal(len(seconds))) * hertz ** (-slope / 2)
    spectrum[hertz > rng.choice([1, 1, 1, 0.95, 0.5]) * sample_rate / 2] = 0
    return np.fft.irfft(spectrum, len(seconds))


def _hum(seconds: Signal, sample_rate: int, rng: np.random.Generator) -> Signal:
    harmonics = np.arange(1, rng.choice([1, 2, 3, 5, 8, 20]) + 1)
    hertz = rng.choice([50, 60, 100, 120]) * harmonics
    phases = 2 * np.pi * (np.outer(hertz, seconds) + rng.random((len(hertz), 1)))
    gains = (hertz < sample_rate / 2) * harmonics ** -rng.uniform(0.5, 2)
    return np.asarray(gains @ np.sin(phases))


def _tone(seconds: Signal, sample_rate: int, rng: np.random.Generator) -> Signal:
    hertz = np.exp(rng.uniform(np.log(80), np.log(0.48 * sample_rate)))
    return np.asarray(np.sin(2 * np.pi * (hertz * seconds + rng.random())))
