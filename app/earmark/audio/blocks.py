"""The blocks that readers hand over: every channel, as floats."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats

DOWNMIX_SAMPLES = 1 << 15  # the downmix chooses its channels once for this many
MAX_BLOCK_SECONDS = 10


class Block(NamedTuple):
    channels: Floats  # [channels, samples]
    sample_rate: int
    stored_as_floats: bool  # only such samples can be NaN or beyond full scale
    lossy: bool = False  # a lossy decoder's floats overshoot a little, but have a known scale


def block_samples(channels: int) -> int:
    """A multiple of DOWNMIX_SAMPLES, so that every format is mixed down alike."""
    return DOWNMIX_SAMPLES * max(1, 8 // channels)


def short_pieces(mono: Floats, sample_rate: int) -> Iterator[Floats]:
    """At a low rate a block holds minutes, which are a lot of work and memory once resampled."""
    count = math.ceil(len(mono) / (MAX_BLOCK_SECONDS * sample_rate))
    yield from np.array_split(mono, count) if count > 1 else [mono]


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
    return Block(floats, sample_rate, False, lossy)
