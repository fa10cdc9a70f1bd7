"""Versions whose answers are known beforehand: each gives eight tones the labels it is told."""

import numpy as np

from earmark.model.layers import Conv, Dense, GlobalPool, ReLU
from earmark.model.manifest import TRAINED_ON, Manifest
from earmark.model.network import Network
from earmark.registry.clips import Clip, ClipSet

RATE, KERNEL = 8000, 64
TONES = "abcdefgh"


def tone(number, length):
    return np.cos(2 * np.pi * (2 * number + 3) * np.arange(length) / KERNEL).astype(np.float32)


def tone_bundle(calls=TONES, learned=(), activation="softmax", labels=TONES, **metrics):
    """`learned` are the digests of the files that it claims to have been trained on."""
    from earmark.runtime.torch.reference import seal

    conv = Conv(channels=len(TONES), kernel=(1, KERNEL), stride=(1, KERNEL), bias=False)
    layers = (conv, ReLU(), GlobalPool(), Dense(width=len(labels)))
    network = Network(architecture="tones", sample_rate=RATE, frame_samples=1024, layers=layers)
    tensors = {
        "layers.0.weight": np.stack([tone(n, KERNEL) for n in range(len(TONES))])[:, None, None],
        "layers.3.weight": np.array([[c == label for c in calls] for label in labels], np.float32),
        "layers.3.bias": np.full(len(labels), -8, np.float32),
    }
    if learned:
        tensors[TRAINED_ON] = np.array([(0, digest) for digest in learned], np.float32)
    manifest = Manifest(
        network=network,
        labels=tuple(labels),
        activation=activation,
        metrics=metrics,
        trained_on_files=len(learned),
    )
    return seal(manifest, tensors)


def tone_clips(digests, labels=TONES, held_out=True, sound=lambda digest: digest % 8, source=int):
    """A clip for each digest, of the tone `sound(digest)`, labelled `labels[that tone]`."""
    clips = (
        Clip(tone(sound(d), 1024) / 2, tuple(labels[sound(d)].strip()), d, source(d))
        for d in digests
    )
    return ClipSet.gather(clips, RATE, held_out=held_out)
