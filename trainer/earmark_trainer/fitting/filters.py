"""The fixed filters that networks start from. A bundle stores its own copy of each."""

import numpy as np

from app.arrays import Floats


def mel_bank(bands: int, fft_samples: int, sample_rate: int) -> Floats:
    """Triangles evenly spaced on the HTK mel scale from 20 Hz to Nyquist: (bands, bins)."""
    low, high = np.log1p(np.array([20, sample_rate / 2]) / 700)
    edges = 700 * np.expm1(np.linspace(low, high, bands + 2))
    hertz = np.fft.rfftfreq(fft_samples, 1 / sample_rate)
    triangles = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.array(triangles, np.float32)


def dct_bank(coefficients: int, bands: int) -> Floats:
    """The orthonormal DCT-II that turns log-mel bands into MFCCs: (coefficients, bands)."""
    bank = np.cos(np.pi / bands * np.outer(np.arange(coefficients), np.arange(bands) + 0.5))
    return np.asarray(bank / np.linalg.norm(bank, axis=1, keepdims=True), np.float32)


def gammatone_bank(filters: int, taps: int, sample_rate: int) -> Floats:
    """Fourth-order Gammatone filters, ERB-spaced from 100 Hz towards Nyquist: (filters, taps).

    Each has unit gain at its centre, and is reversed, since a convolution layer correlates.
    """
    knee = 9.26449 * 24.7  # Glasberg and Moore's ear Q times their least bandwidth
    centres = np.geomspace(100 + knee, sample_rate / 2 + knee, filters, endpoint=False) - knee
    bandwidths = 1.019 * (centres + knee) / 9.26449
    seconds = np.arange(taps) / sample_rate
    carriers = np.exp(2j * np.pi * np.outer(centres, seconds))
    responses = seconds**3 * np.exp(-2 * np.pi * np.outer(bandwidths, seconds)) * carriers.real
    gains = np.abs((responses * carriers.conj()).sum(axis=1, keepdims=True))
    return np.ascontiguousarray((responses / gains)[:, ::-1], np.float32)
