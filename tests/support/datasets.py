"""Small datasets of tones, which a network tells apart within a few epochs."""

import zlib
from pathlib import Path

import numpy as np
import soundfile

from earmark_trainer.data.clips import NO_FOLD, Clips

HERTZ = {"low": 300, "middle": 900, "high": 2700}


def sound(label, seed, seconds=0.6, rate=8000):
    """A tone near the label's pitch over faint noise. Any other label is noise alone."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * HERTZ.get(label, 0) * rng.uniform(0.95, 1.05) * time)
    return rng.uniform(0.2, 0.5) * tone + rng.normal(0, 0.01, len(time))


def write(path, samples=None, rate=8000):
    """By default the sound that its folder names, and unlike any other file's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if samples is None:
        samples = sound(path.parent.name, zlib.crc32("/".join(path.parts[-3:]).encode()))
    soundfile.write(path, samples, rate)
    return path


def write_classes(root, count, labels=tuple(HERTZ)):
    for label in labels:
        for index in range(count):
            write(root / label / f"{index}.wav")
    return root


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def described(classes, sources=None, folds=None, parts=None, digests=None):
    """Clips without audio, for splitting. Class -1 is background."""
    count = len(classes)
    digests = np.arange(count) if digests is None else np.array(digests)
    return Clips(
        8000,
        tuple(f"class {index}" for index in range(max(classes) + 1)),
        multi_label=False,
        audio=np.zeros(1, np.int16),
        offsets=np.zeros(count, np.int64),
        lengths=np.ones(count, np.int64),
        targets=np.float32(np.array(classes)[:, None] == np.arange(max(classes) + 1)),
        sources=digests if sources is None else np.array(sources),
        digests=digests,
        folds=np.full(count, NO_FOLD) if folds is None else np.array(folds),
        parts=np.array([""] * count if parts is None else parts),
        files=np.array([Path(f"{index}.wav") for index in range(count)], object),
    )
