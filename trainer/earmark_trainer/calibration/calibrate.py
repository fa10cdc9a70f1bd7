"""Making probabilities mean what they say, from sounds that the weights were not fitted on.

What is calibrated is a sound's best frame, since that gives an event its probability.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from earmark.arrays import Floats, Indices, Tensors
from earmark.inference.probabilities import activate
from earmark.model.manifest import Manifest, Unknown
from earmark_trainer.calibration.bounds import lower_bound
from earmark_trainer.calibration.novelty import Prototypes
from earmark_trainer.calibration.thresholds import choose_thresholds
from earmark_trainer.fitting.examples import Example

TEMPERATURES = [2 ** (step / 8) for step in range(-24, 25)]
LOGIT_SHARE = 1.0  # the logit's spread in the novelty score, against the similarity's
OTHERS_FOR_EACH_SOUND = 6  # what a recording is taken to hold, for each sound of a class


class HeldOut(NamedTuple):
    """What one set of weights made of sounds that it had not heard. Similarities are measured from
    its own classes, so those of several folds can calibrate weights fitted on everything."""

    logits: Floats  # [frames, classes]
    similarities: Floats  # of each frame to its likeliest class
    lengths: Indices  # from here on, a row for each sound
    targets: Floats
    mixed: NDArray[np.bool_]
    weights: Floats

    @classmethod
    def of(
        cls, examples: Sequence[Example], weight: Floats, bias: Floats, prototypes: Prototypes
    ) -> "HeldOut":
        """`weight` and `bias` are the last layer's."""
        embeddings = np.concatenate([e.embeddings for e in examples], dtype=np.float32)
        logits = embeddings @ weight.T + bias
        top = logits.argmax(axis=1, keepdims=True)
        none = np.zeros(logits.shape[1], np.float32)
        return cls(
            logits,
            np.take_along_axis(prototypes.similarities(embeddings), top, axis=1)[:, 0],
            np.array([len(example.loud) for example in examples]),
            np.array([none if example.target is None else example.target for example in examples]),
            np.array([example.mixed for example in examples]),
            np.array([example.weight for example in examples], np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(self.targets.any(axis=1))

    @property
    def balanced(self) -> Floats:
        """Weights: 1 for a labelled sound, and for the rest as much as they have in the field."""
        labelled = self.labelled
        rest = self.weights * ~labelled
        scale = OTHERS_FOR_EACH_SOUND * labelled.sum() / max(rest.sum(), 1e-9)
        return np.asarray(labelled + rest * scale, np.float32)

    def best(self, values: Floats) -> Floats:
        """The highest among each sound's frames."""
        return np.maximum.reduceat(values, np.cumsum(self.lengths) - self.lengths)

    def mean(self, values: Floats) -> Floats:
        sums = np.add.reduceat(values, np.cumsum(self.lengths) - self.lengths)
        return np.asarray(sums / self.lengths[:, None], np.float32)


def calibrate(
    manifest: Manifest,
    tensors: Tensors,
    prototypes: Prototypes,
    held_out: HeldOut,
    refused_share: float,
) -> tuple[Manifest, Tensors]:
    """`refused_share` bounds the share of the classes' own clean clips that get no label."""
    if manifest.activation == "sigmoid":
        manifest, changed, frames = _overlapping(manifest, tensors, held_out)
    else:
        manifest, changed, frames = _exclusive(manifest, prototypes, held_out, refused_share)
    thresholds = choose_thresholds(held_out.best(frames), held_out.targets, held_out.balanced)
    return manifest.model_copy(update={"thresholds": thresholds}), {**tensors, **changed}


def _overlapping(
    manifest: Manifest, tensors: Tensors, held_out: HeldOut
) -> tuple[Manifest, Tensors, Floats]:
    """Each class can say no by itself, so all share one slope and one shift."""
    logits, wanted = held_out.best(held_out.logits), held_out.targets > 0
    slope, even = _platt(logits.ravel(), wanted.ravel(), held_out.balanced.repeat(wanted.shape[1]))
    manifest = manifest.model_copy(update={"temperature": 1 / slope, "unknown": Unknown()})
    *_, bias = manifest.network.tensors
    shifted = {bias: tensors[bias] - np.float32(even)}
    return manifest, shifted, activate(held_out.logits - np.float32(even), manifest)


def _exclusive(
    manifest: Manifest, prototypes: Prototypes, held_out: HeldOut, refused_share: float
) -> tuple[Manifest, Tensors, Floats]:
    """One novelty score, from the likeliest class's logit and the similarity to its prototype."""
    labelled, top = held_out.labelled, held_out.logits.max(axis=1)
    own = labelled.repeat(held_out.lengths)
    spreads = float(held_out.similarities[own].std()), float(top[own].std())
    logit_weight = LOGIT_SHARE * max(spreads[0], 0.02) / max(spreads[1], 0.1)
    scores = held_out.similarities + np.float32(logit_weight) * top
    best = held_out.best(scores)
    slope, even = _platt(best, labelled, held_out.balanced)
    even = min(even, lower_bound(best[labelled & ~held_out.mixed], refused_share))
    known = 1 / (1 + np.exp(np.minimum(slope * (even - scores), 80), dtype=np.float32))[:, None]

    unknown = Unknown(logit_weights=(slope * logit_weight,), axes=len(prototypes.axes))
    update = {"temperature": _temperature(manifest, held_out, known), "unknown": unknown}
    manifest = manifest.model_copy(update=update)
    changed = {
        "unknown.centre": prototypes.centre,
        "unknown.axes": prototypes.axes,
        "unknown.weights": np.float32(slope) * prototypes.vectors[:, None],
        "unknown.biases": np.float32(slope) * (np.float32(even) + prototypes.offsets[:, None]),
    }
    return manifest, changed, activate(held_out.logits, manifest) * known


def _platt(scores: Floats, wanted: NDArray[np.bool_], weights: Floats) -> tuple[float, float]:
    """The slope of the log-odds, and the score at which they are even.

    A few sounds that are all right are no reason to be certain, so each side is taken to have one
    more that is wrong (Platt, 1999).
    """
    centre, spread = float(scores.mean()), max(float(scores.std()), 1e-6)
    x = np.tile((scores - centre) / spread, 2)[:, None]
    doubts = 1 / (2 + np.where(wanted, wanted.sum(), (~wanted).sum()))
    shares = np.concatenate([weights * (1 - doubts), weights * doubts])
    fitted = LogisticRegression(C=100).fit(x, np.concatenate([wanted, ~wanted]), shares)
    slope = max(float(fitted.coef_[0, 0]), 0.1)
    even = centre - spread * float(fitted.intercept_[0]) / slope
    return float(np.clip(slope / spread, 1e-3, 1e3)), even


def _temperature(manifest: Manifest, held_out: HeldOut, known: Floats) -> float:
    """The one under which the labelled sounds' own classes are likeliest, with the same doubt."""
    labelled = held_out.labelled
    targets, doubt = held_out.targets[labelled], 1 / (labelled.sum() + 2)
    targets = targets * (1 - doubt) + (1 - targets) * doubt / max(targets.shape[1] - 1, 1)

    def loss(temperature: float) -> float:
        frames = activate(held_out.logits, manifest.model_copy(update={"temperature": temperature}))
        sounds = held_out.mean(frames * known)[labelled].astype(np.float64).clip(min=1e-30)
        return float(-np.sum(targets * np.log(sounds / sounds.sum(axis=1, keepdims=True))))

    return round(min(TEMPERATURES, key=loss), 3)
