"""The 1-D networks of Abdoli, Cardinal and Koerich (2019), "End-to-end environmental sound
classification using a 1D convolutional neural network"."""

from earmark.model.layers import BatchNorm, Conv, Dense, Dropout, Flatten, Layer, MaxPool, ReLU

SAMPLE_RATE = 16_000


def _block(filters: int, taps: int, pool: int = 1, *, gammatone: bool = False) -> list[Layer]:
    if gammatone:
        conv = Conv(channels=filters, kernel=(1, taps), bias=False, fixed="gammatone")
    else:
        conv = Conv(channels=filters, kernel=(1, taps), stride=(1, 2))
    return [conv, ReLU(), BatchNorm(), *([MaxPool(size=(1, pool))] if pool > 1 else [])]


def _dense(width: int) -> list[Layer]:
    return [Dense(width=width), ReLU(), Dropout(rate=0.25)]


_HEAD = [Flatten(), *_dense(128), *_dense(64)]
_THREE = [*_block(16, 64, 8), *_block(32, 32, 8), *_block(64, 16)]
_FOUR = [*_THREE, *_block(128, 8)]
_FIVE = [*_FOUR, *_block(256, 4, 4)]
_GAMMATONE = [*_block(64, 512, 8, gammatone=True), *_block(32, 32, 8), *_block(64, 16)]

# name: (frame samples, layers)
TABLE: dict[str, tuple[int, list[Layer]]] = {
    "abdoli-1600": (1_600, [*_block(16, 32, 2), *_block(32, 16, 2), *_block(64, 8), *_HEAD]),
    "abdoli-8000": (8_000, [*_THREE, *_HEAD]),
    "abdoli-16000": (16_000, [*_FOUR, *_HEAD]),
    "abdoli-32000": (32_000, [*_FIVE, *_HEAD]),
    "abdoli-50999": (50_999, [*_FIVE, *_HEAD]),
    "abdoli-gammatone": (16_000, [*_GAMMATONE, *_block(128, 8), *_HEAD]),
}
