"""Making probabilities mean what they say, from clips that the weights were not fitted on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark import Model
from earmark.arrays import Floats
from earmark.inference.aggregation import probabilities
from earmark.model.manifest import Manifest
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting.frames import score_frames

MAX_FRAMES = 20_000
TEMPERATURES = [2 ** (step / 8) for step in range(-24, 25)]


class Heard(NamedTuple):
    logits: Floats  # [audible frames, classes]
    target: Floats


def hear(model: Model, clips: Clips) -> list[Heard]:
    logits, _, owners = score_frames(model, clips, MAX_FRAMES)
    return [Heard(logits[owners == clip], clips.targets[clip]) for clip in np.unique(owners)]


def temperature(manifest: Manifest, heard: Sequence[Heard]) -> float:
    """The one under which whole clips' labels are likeliest, since that is what users read."""
    exclusive = manifest.activation == "softmax"
    heard = [clip for clip in heard if clip.target.any() or not exclusive]
    if not heard:
        return 1.0
    logits = np.concatenate([clip.logits for clip in heard])
    frames = np.array([len(clip.logits) for clip in heard])
    firsts = np.cumsum(frames) - frames
    # Platt's correction: a few clips, all of them right, are no reason to be certain.
    targets = np.array([clip.target for clip in heard])
    doubt = 1 / (len(heard) + 2)
    targets = targets * (1 - doubt) + (1 - targets) * doubt / max(targets.shape[1] - 1, 1)

    def loss(candidate: float) -> float:
        rows = probabilities(logits, manifest.model_copy(update={"temperature": candidate}))
        if manifest.aggregate == "max":
            clips = np.maximum.reduceat(rows, firsts)
        else:
            clips = np.add.reduceat(rows, firsts) / frames[:, None]
        clips = clips.astype(np.float64).clip(1e-30, 1 - 1e-7)
        if exclusive:
            return float(-np.sum(targets * np.log(clips / clips.sum(1, keepdims=True))))
        return float(-np.sum(targets * np.log(clips) + (1 - targets) * np.log(1 - clips)))

    return round(min(TEMPERATURES, key=loss), 3)
