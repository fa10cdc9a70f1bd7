"""The deep waveform networks of Purohit, Agrawal and Ramasubramanian (DCASE 2018), "Acoustic
scene classification using deep CNN on raw-waveform", and their MFCC counterparts."""

from earmark.model.layers import BatchNorm, Conv, GlobalPool, Layer, LogMel, MaxPool, ReLU, Residual

SAMPLE_RATE = 8_000
FRAME_SAMPLES = 80_000

# The first layer's channels, then (channels, layers) for each later group.
_Widths = tuple[int, list[tuple[int, int]]]
_PLAIN: dict[str, _Widths] = {
    "m5": (128, [(128, 1), (256, 1), (512, 1)]),
    "m8": (64, [(64, 1), (128, 2), (256, 2), (512, 1)]),
    "m11": (64, [(64, 2), (128, 2), (256, 3), (512, 2)]),
    "m15": (64, [(64, 3), (128, 3), (256, 4), (512, 3)]),
    "m18": (64, [(64, 4), (128, 4), (256, 4), (512, 4)]),
}
_M34: _Widths = (48, [(48, 3), (96, 4), (192, 6), (384, 3)])  # blocks of two layers

_MFCC: list[Layer] = [
    LogMel(bands=40, step_samples=320, fft_samples=512, hop_samples=160),
    Conv(channels=40, kernel=(40, 1), bias=False, fixed="dct"),
    BatchNorm(),
]


def _conv(channels: int, taps: int = 3, stride: int = 1) -> tuple[Conv, BatchNorm, ReLU]:
    margin = (taps - stride) // 2
    padding = (0, 0, margin, margin)
    conv = Conv(
        channels=channels, kernel=(1, taps), stride=(1, stride), padding=padding, bias=False
    )
    return conv, BatchNorm(), ReLU()


def _block(channels: int) -> tuple[Residual, BatchNorm, ReLU]:
    return Residual(layers=(*_conv(channels), *_conv(channels)[:2])), BatchNorm(), ReLU()


def _layers(widths: _Widths, *, residual: bool = False, mfcc: bool = False) -> list[Layer]:
    """The paper does not say how it adapted to MFCCs, which have 50 steps a second rather than
    8,000 samples. Here the first layer has 3 taps and no stride, and the pools are of 2."""
    first, rest = widths
    layers: list[Layer] = [*_MFCC, *_conv(first)] if mfcc else [*_conv(first, 80, 4)]
    pool = MaxPool(size=(1, 2 if mfcc else 4))
    layers.append(pool)
    for index, (channels, repeats) in enumerate(rest):
        layers += (_block(channels) if residual else _conv(channels)) * repeats
        if index < 3:
            layers.append(pool)
    return [*layers, GlobalPool()]


TABLE: dict[str, list[Layer]] = {
    **{name: _layers(widths) for name, widths in _PLAIN.items()},
    "m34-res": _layers(_M34, residual=True),
    **{f"{name}-mfcc": _layers(_PLAIN[name], mfcc=True) for name in ("m5", "m8", "m11")},
}
