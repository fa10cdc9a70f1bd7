"""The blocks that readers hand over: every channel, as floats."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats

DOWNMIX_SAMPLES = 1 << 15  # the downmix chooses its channels once for this many


class Block(NamedTuple):
    channels: Floats  # [channels, samples]
    sample_rate: int
    stored_as_floats: bool  # only such samples can be NaN or beyond full scale
    lossy: bool = False  # a lossy decoder's floats overshoot a little, but have a known scale


def block_samples(channels: int) -> int:
    """A multiple of DOWNMIX_SAMPLES, so that every format is mixed down alike."""
    return DOWNMIX_SAMPLES * max(1, 8 // channels)


def to_block(stored: NDArray[Any], sample_rate: int, *, lossy: bool = False) -> Block:
    """`stored` is [channels, samples], of any sample type and with any strides."""
    kind, bits = stored.dtype.kind, stored.dtype.itemsize * 8
    if kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            return Block(np.ascontiguousarray(stored, np.float32), sample_rate, True, lossy)
    floats = stored.astype(np.float32, order="C")
    floats *= 2.0 ** (1 - bits)
    if kind == "u":
        floats -= 1
    return Block(floats, sample_rate, False)
