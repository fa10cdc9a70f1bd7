"""The fixed filters that networks start from. A bundle stores its own copy of each."""

import numpy as np
from torchaudio.functional import create_dct, melscale_fbanks

from earmark.arrays import Floats
from earmark.model.layers import Conv, LogMel, walk
from earmark.model.network import Network

LOWEST_MEL_HERTZ = 20


def fixed_filters(network: Network) -> dict[str, Floats]:
    """The tensors of a new network that are designed and not learned."""
    rate, tensors = network.sample_rate, {}
    for index, (layer, shape) in enumerate(walk(network.layers, network.input)):
        match layer:
            case LogMel():
                bins = layer.fft_samples // 2 + 1
                name = "mel"
                bank = melscale_fbanks(bins, LOWEST_MEL_HERTZ, rate / 2, layer.bands, rate).T
            case Conv(fixed="dct"):
                name, bank = "weight", create_dct(layer.channels, layer.kernel[0], "ortho").T
            case Conv(fixed="gammatone"):
                name, bank = "weight", gammatone_bank(layer.channels, layer.kernel[1], rate)
            case _:
                continue
        tensors[f"layers.{index}.{name}"] = np.asarray(bank).reshape(layer.tensors(shape)[name])
    return tensors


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
