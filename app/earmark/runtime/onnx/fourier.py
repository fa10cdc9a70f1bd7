"""The layers that go through the frequency domain, in ONNX.

Their Fourier transforms are small matrix products. Those use the widest vector instructions, and
keep the whole network in one call that does not hold the GIL.
"""

import math

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.model.layers import Conv, LogMel, MaxPool, Shape
from earmark.runtime.onnx.builder import Graph

_END = 2**62
_TILE_VALUES = 65_536  # outputs made and pooled at a time, so that they stay in the L2 cache


def log_mel(graph: Graph, x: str, layer: LogMel, window: Floats, mel: Floats) -> str:
    """One radix-2 step halves the work: the sum of the even and the odd samples' transforms is a
    low bin, and their difference is the bin as far below the top."""
    top = layer.fft_samples // 2
    bins = np.arange(top // 2 + 1)
    bins = bins[mel[:, bins].any(axis=0) | mel[:, top - bins].any(axis=0)]
    basis = np.fft.rfft(np.diag(window.astype(np.float64)), layer.fft_samples).T[bins, None, None]

    def transform(part: NDArray[np.float64], first: int) -> str:
        taps = np.arange(first, layer.step_samples, 2)
        end = [int(taps[-1]) + 1 - layer.step_samples or _END]
        samples = graph("Slice", x, [first], end, [3])  # so that both halves give as many steps
        strides = [1, layer.hop_samples]
        return graph("Conv", samples, part[..., taps], strides=strides, dilations=[1, 2])

    halves = [(transform(part, 0), transform(part, 1)) for part in (basis.real, basis.imag)]
    energies = []
    for butterfly in ("Add", "Sub"):
        real, imaginary = (graph(butterfly, even, odd) for even, odd in halves)
        energies.append(graph("Add", graph("Mul", real, real), graph("Mul", imaginary, imaginary)))
    energy = graph("Concat", *energies, axis=1)
    if layer.power == 1:
        energy = graph("Sqrt", energy)
    weights = np.hstack([mel[:, bins], mel[:, top - bins] * (2 * bins != top)])
    bands = graph("Conv", energy, weights[:, :, None, None], np.full(layer.bands, layer.floor))
    return graph("Reshape", graph("Log", bands), [0, 1, layer.bands, -1])


def is_long_filter_bank(layer: Conv, pool: MaxPool, shape: Shape) -> bool:
    plain = layer.stride == (1, 1) and not any(layer.padding) and pool.size[1] <= 64
    return plain and shape[:2] == (1, 1) and 256 <= layer.kernel[1] <= 4096


def filter_and_pool(graph: Graph, x: str, filters: Floats, bias: Floats, pool: int) -> str:
    """A convolution of the waveform with `filters` (channels, taps), and then a max-pool."""
    samples = graph("Shape", x, start=3)
    # The batch becomes one signal. Outputs that straddle two of its rows are dropped at the end.
    x = _pad_end(graph, x, graph("Mod", graph("Neg", samples), [pool]))
    row_steps = graph("Div", graph("Shape", x, start=3), [pool])
    rows = graph("Shape", x, end=1)
    signal = graph("Reshape", x, [1, 1, 1, -1])
    y = _overlap_save(graph, signal, filters, bias, pool)
    layout = graph("Concat", rows, [1], row_steps, [len(filters)], axis=0)
    y = graph("Reshape", y, layout)
    valid_steps = graph("Div", graph("Sub", samples, [filters.shape[1] - 1]), [pool])
    return graph("Transpose", graph("Slice", y, [0], valid_steps, [2]), perm=[0, 3, 1, 2])


def _overlap_save(graph: Graph, signal: str, filters: Floats, bias: Floats, pool: int) -> str:
    """Uniformly partitioned overlap-save. Gives (samples / pool, channels).

    Filters and signal are cut into blocks. Within each frequency bin, what is left is a short
    convolution from block to block.
    """
    channels, taps = filters.shape
    block = pool * max(1, round(math.sqrt(2 * taps) / pool))  # evens the two products' costs
    parts = math.ceil(taps / block)
    tile = 16 * max(1, _TILE_VALUES // (16 * block * channels))  # in blocks

    # Bins at half-integer frequencies are all alike: none is purely real.
    waves = np.exp(-1j * np.pi / block * np.outer(np.arange(block) + 0.5, np.arange(2 * block)))
    forward = np.stack([waves.real, waves.imag], axis=1).reshape(2 * block, 2 * block)
    padded = np.pad(filters, ((0, 0), (0, parts * block - taps)))
    gains = np.einsum("kt,cpt->kcp", waves[:, :block].conj(), padded.reshape(channels, parts, -1))
    products = np.array([[gains.real, -gains.imag], [gains.imag, gains.real]])
    products = products.transpose(2, 0, 3, 1, 4).reshape(-1, 2, parts)

    samples = graph("Shape", signal, start=3)
    tiles = graph("Div", graph("Add", samples, [tile * block - 1]), [tile * block])
    signal = _pad_end(graph, signal, [(tile + parts) * block])
    spectra = graph("Conv", signal, forward[:, None, None], strides=[1, block])
    spectra = graph("Reshape", spectra, [1, 2 * block, -1])

    loop = Graph(graph)
    first = loop("Mul", loop.input(loop.unique("tile"), np.int64, []), [tile])
    going = loop("Identity", loop.input(loop.unique("going"), np.bool_, []))
    y = loop("Slice", spectra, first, loop("Add", first, [tile + parts - 1]), [2])
    y = loop("Reshape", loop("Conv", y, products, group=block), [2 * block, -1])
    y = loop("MatMul", forward.T[:block] / block, y)
    y = loop("ReduceMax", loop("Reshape", y, [block // pool, pool, -1]), [1])
    y = loop("Transpose", loop("Reshape", y, [-1, tile]))
    y = loop("Add", y, np.tile(bias, block // pool))
    y = graph("Loop", graph("Squeeze", tiles), "", body=loop.finish(going, y))
    return graph("Slice", graph("Reshape", y, [-1, channels]), [0], graph("Div", samples, [pool]))


def _pad_end(graph: Graph, x: str, samples: str | list[int]) -> str:
    return graph("Pad", x, graph("Concat", [0] * 7, samples, axis=0))
