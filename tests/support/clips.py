"""Small datasets in memory, and a network that trains on them in a moment."""

from typing import Any

import numpy as np

from benchmarks.clips import clips_of
from earmark.model.layers import BatchNorm, Conv, Dense, Dropout, GlobalPool, Layer, LogMel, ReLU
from earmark.model.network import Network
from earmark_trainer.data.clips import Clips

RATE = 8000
FRAME = 2000


def tiny(classes: int = 3, spectrogram: bool = True) -> Network:
    front: list[Layer]
    if spectrogram:
        front = [
            LogMel(bands=16, step_samples=128, fft_samples=128, hop_samples=125),
            Conv(channels=8, kernel=(3, 3)),
        ]
    else:
        front = [Conv(channels=8, kernel=(1, 32), stride=(1, 16))]
    hidden = Conv(channels=16, kernel=(14, 1) if spectrogram else (1, 3))
    body: list[Layer] = [
        BatchNorm(),
        ReLU(),
        hidden,
        BatchNorm(),
        ReLU(),
        GlobalPool(),
        Dropout(rate=0.1),
    ]
    layers = (*front, *body, Dense(width=classes))
    return Network(architecture="tiny", sample_rate=RATE, frame_samples=FRAME, layers=layers)


def tones(
    targets: Any, samples: int = 2 * FRAME, seed: int = 0, multi_label: bool = False
) -> Clips:
    """Each class is a tone of its own over noise, so an all-zero target is noise alone."""
    rng = np.random.default_rng(seed)
    hertz = np.array([200, 1000, 3000])[:, None]

    def recording(target: Any) -> Any:
        phases = 2 * np.pi * hertz * rng.uniform(0.95, 1.05) * np.arange(samples) / RATE
        return 0.2 * np.asarray(target) @ np.sin(phases) + 0.01 * rng.standard_normal(samples)

    return clips_of([recording(target) for target in targets], targets, multi_label)


def one_hot(*counts: int) -> Any:
    return np.repeat(np.eye(len(counts)), counts, axis=0)
