"""Sharing the first layers between overlapping frames.

A layer that does not pad in time gives the same output for a sample whichever frame it sits in.
So those layers, the trunk, run once over contiguous audio, and their output is cut into frames.
That is exact as long as every frame starts on a whole step of the trunk's output.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.model.layers import Layer, Shape
from earmark.runtime.scoring import Span


class Trunk(NamedTuple):
    depth: int  # how many layers are shared; 0 is frame by frame
    stride_samples: int  # from one step of its output to the next
    frame: Shape  # its output for one frame


def deepest_trunk(layers: Sequence[Layer], frame: Shape, hop_samples: int) -> Trunk:
    """The most layers that frames can share if they start at multiples of `hop_samples`."""
    trunk = Trunk(0, 1, frame)
    for layer in layers:
        if layer.time_stride is None or hop_samples % (trunk.stride_samples * layer.time_stride):
            break
        stride = trunk.stride_samples * layer.time_stride
        trunk = Trunk(trunk.depth + 1, stride, layer.output(trunk.frame))
    return trunk


def common_hop(spans: Sequence[Span], usual_hop: int) -> int:
    """The largest divisor of `usual_hop` that each span's frames keep to."""
    gaps = [span.starts - span.starts[0] for span in spans]
    return int(np.gcd.reduce(np.concatenate(gaps), initial=usual_hop))


def pack(spans: Sequence[Span], frame_samples: int, stride_samples: int) -> tuple[Floats, Indices]:
    """The spans laid end to end as one signal, each beginning on a whole step of the trunk, and
    the step at which each frame begins."""
    pieces: list[Floats] = []
    starts, end = [], 0
    for span in spans:
        gap = -end % stride_samples
        piece = span.samples[span.starts[0] : span.starts[-1] + frame_samples]
        pieces += np.zeros(gap, np.float32), piece
        starts.append(span.starts + (end + gap - span.starts[0]))
        end += gap + len(piece)
    return np.concatenate(pieces, dtype=np.float32), np.concatenate(starts) // stride_samples
