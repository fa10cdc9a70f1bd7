"""What a network's filters let through, as in figures 6, 7 and 11 of Abdoli et al. (2019)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats, Tensors
from earmark.model.layers import Conv, Layer, LogMel, MaxPool, Residual
from earmark.model.network import Network
from earmark_trainer.fitting.filters import gammatone_bank

FFT_SAMPLES = 512
LAYERS_SHOWN = 5
FILTERS_SHOWN = 6


class Bank(NamedTuple):
    title: str
    gains: Floats  # [filter, frequency from 0 to Nyquist], each filter's peak at 1


class LayerResponse(NamedTuple):
    number: int  # among the convolutions, from 1
    conv: Conv
    nyquist_hertz: float  # of the layer's own input
    gains: dict[int, Floats]  # by filter number


def _normalized(gains: Floats) -> Floats:
    return np.asarray(gains / np.maximum(gains.max(1, keepdims=True), 1e-30), np.float32)


def _gains(kernels: Floats) -> Floats:
    return _normalized(np.abs(np.fft.rfft(kernels, max(FFT_SAMPLES, kernels.shape[1]))))


def _strongest_kernels(weight: Floats) -> Floats:
    """A filter has a kernel in time for each input channel and band: (filters, taps)."""
    kernels = weight.reshape(len(weight), -1, weight.shape[-1])
    return np.asarray(kernels[np.arange(len(kernels)), np.square(kernels).sum(2).argmax(1)])


def banks(network: Network, tensors: Tensors) -> list[Bank]:
    """The filters that hear the waveform itself."""
    for index, layer in enumerate(network.layers):
        if isinstance(layer, LogMel):
            return [Bank("Mel bands, fixed", _normalized(tensors[f"layers.{index}.mel"]))]
        if isinstance(layer, Conv):
            gains = _gains(_strongest_kernels(tensors[f"layers.{index}.weight"]))
            if layer.fixed:
                return [Bank("Gammatone filters, fixed", gains)]
            reference = gammatone_bank(layer.channels, FFT_SAMPLES, network.sample_rate)
            return [
                Bank("As learned", gains),
                Bank("Sorted by peak frequency", gains[np.argsort(gains.argmax(1))]),
                Bank("Gammatone filters, for comparison", _gains(reference)),
            ]
    return []


def _convolutions(
    layers: Sequence[Layer], rate: float, prefix: str = "layers"
) -> Iterator[tuple[Conv, str, float]]:
    """Each convolution over time, with its weight's name and its input's steps a second."""
    for index, layer in enumerate(layers):
        match layer:
            case Residual():
                yield from _convolutions(layer.layers, rate, f"{prefix}.{index}.layers")
            case Conv():
                if layer.kernel[1] > 1:
                    yield layer, f"{prefix}.{index}.weight", rate
                rate /= layer.stride[1]
            case MaxPool():
                rate /= layer.size[1]
            case LogMel():
                rate /= layer.hop_samples


def _spread(count: int, most: int) -> list[int]:
    return sorted({round(at) for at in np.linspace(0, count - 1, min(count, most))})


def layer_responses(network: Network, tensors: Tensors) -> list[LayerResponse]:
    """Evenly spaced filters of evenly spaced layers, so the choice flatters nothing."""
    convolutions = list(_convolutions(network.layers, network.sample_rate))
    responses = []
    for index in _spread(len(convolutions), LAYERS_SHOWN):
        conv, name, rate = convolutions[index]
        chosen = _spread(conv.channels, FILTERS_SHOWN)
        gains = _gains(_strongest_kernels(tensors[name][chosen]))
        # A short kernel's response is smooth, and needs fewer points.
        step = 8 if conv.kernel[1] <= 16 else 2 if conv.kernel[1] <= 128 else 1
        by_number = {at + 1: row[::step] for at, row in zip(chosen, gains, strict=True)}
        responses.append(LayerResponse(index + 1, conv, rate / 2, by_number))
    return responses
