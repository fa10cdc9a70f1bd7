"""Google's YAMNet: a MobileNet v1 over 96 steps of 64 log-mel bands, with 521 AudioSet classes.

The published file has its batch norms folded into the convolutions.
"""

from earmark.model.layers import (
    Branches,
    Conv,
    Dense,
    GlobalPool,
    Layer,
    LogMel,
    Normalize,
    ReLU,
    Sigmoid,
    Sqrt,
)
from earmark.model.network import Network

HOP_SAMPLES = 7_680

# (channels, stride) of each depthwise-separable block
_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
_BLOCKS += [(1024, 2), (1024, 1)]
_RELU6 = ReLU(ceiling=6)


def _spatial(channels: int, stride: int, groups: int = 1) -> Conv:
    # TensorFlow pads a strided layer after the data, not around it.
    padding = (1, 1, 1, 1) if stride == 1 else (0, 1, 0, 1)
    return Conv(
        channels=channels, kernel=(3, 3), stride=(stride, stride), padding=padding, groups=groups
    )


def _layers() -> tuple[Layer, ...]:
    width = 32
    layers: list[Layer] = [
        LogMel(bands=64, step_samples=400, fft_samples=512, hop_samples=160, power=1, floor=1e-3),
        _spatial(width, 2),
        _RELU6,
    ]
    for channels, stride in _BLOCKS:
        layers += [_spatial(width, stride, groups=width), _RELU6]
        layers += [Conv(channels=channels, kernel=(1, 1)), _RELU6]
        width = channels
    return (*layers, GlobalPool(), Dense(width=521))


NETWORK = Network(architecture="yamnet", sample_rate=16_000, frame_samples=15_600, layers=_layers())

# What a new head is put on: the input of the last convolution, its output, and the 521
# probabilities. The tensors keep their order.
*_STEM, _POINTWISE, _, _POOL, _CLASSES = NETWORK.layers
_LAST_TWO = Branches(
    branches=((Sqrt(), Normalize()), (_CLASSES, Sigmoid(), Sqrt(), Normalize(length=1.2)))
)
TRANSFER_BODY = (
    *_STEM,
    Branches(
        branches=(
            (GlobalPool(with_max=True), Sqrt(), Normalize(length=1.4)),
            (_POINTWISE, _RELU6, _POOL, _LAST_TWO),
        )
    ),
)
# A head reads only the first of those, which transfers best. The other two are specialised to
# AudioSet's classes, and so tell best that a sound is unlike the training clips.
TRANSFER_HEAD_WIDTH = 2048
TRANSFER_HOP_SAMPLES = 5_120
