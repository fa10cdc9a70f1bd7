"""Making probabilities mean what they say, from clips that the weights were not fitted on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats
from earmark.inference.aggregation import probabilities
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.runtime.scoring import Pending, Runner, Span
from earmark_trainer.data.clips import Clips
from earmark_trainer.evaluation.clips import each_clip, serve

TEMPERATURES = [2 ** (step / 8) for step in range(-24, 25)]


class Heard(NamedTuple):
    logits: Floats  # [audible frames, classes]
    target: Floats


class _Tap:
    """A scorer that keeps the logits of the frames that the pipeline asks for."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.logits: list[Floats] = []

    def submit(self, spans: Sequence[Span]) -> Pending:
        pending = self._runner.submit(spans)
        self.logits.append(pending.result().logits)
        return pending


def hear(bundle: Bundle, runner: Runner, clips: Clips) -> list[Heard]:
    def logits(samples: Floats) -> list[Floats]:
        serve(bundle, tap := _Tap(runner), samples)
        return tap.logits

    return [
        Heard(np.concatenate(parts), target)
        for parts, target in zip(each_clip(logits, clips, runner), clips.targets, strict=True)
        if parts
    ]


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
