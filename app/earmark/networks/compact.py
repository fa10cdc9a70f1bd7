"""Earmark's default: a small 2-D network on log-mel bands.

Nothing pads in time, and the strides multiply to a divisor of the hop, so overlapping frames share
every convolution. The first does not pad in frequency either: training keeps its filters' sums at
zero, and so nothing after it hears how loud the recording is.
"""

from earmark.model.layers import (
    BatchNorm,
    Conv,
    Dropout,
    GlobalPool,
    Layer,
    LogMel,
    MaxPool,
    MeanOverBands,
    ReLU,
)

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 32_000


def _block(channels: int, pool: tuple[int, int] | None = None, *, margin: int = 1) -> list[Layer]:
    conv = Conv(channels=channels, kernel=(3, 3), padding=(margin, margin, 0, 0), bias=False)
    return [conv, BatchNorm(), ReLU(), *([MaxPool(size=pool)] if pool else [])]


LAYERS: list[Layer] = [
    LogMel(bands=66, step_samples=512, fft_samples=512, hop_samples=250, floor=1e-7),
    *_block(32, (2, 2), margin=0),
    *_block(48, (2, 2)),
    *_block(96, (2, 2)),
    *_block(128, (2, 1)),
    *_block(192),
    MeanOverBands(),
    GlobalPool(with_max=True),
    Dropout(rate=0.2),
]
