"""The `unknown.*` tensors: where a model's classes lie, and where sounds that are none of them."""

from functools import lru_cache

import numpy as np

from app.arrays import Floats, Indices, Tensors
from app.inference.scoring import Runner, Scores, Span
from app.inference.unknown import directions, nearest, unit
from app.manifest import Manifest
from trainer.cache import Clips
from trainer.damping import damping_axes
from trainer.frames import frame_weights, score_frames
from trainer.synthetic import nuisances

MAX_VALUES = 40_000_000  # of embeddings held at once
# From the origin every embedding points much the same way, and from the mean an unfamiliar one
# points anywhere. Most of the way there told them apart best.
CENTRE_SHARE = 0.65
AXES, AXIS_VARIANCE = 32, 0.006
OFFSET_SHARE = 0.5  # of a class's mean, so that a varied class is not refused for being varied
NUISANCES = 300
NEGATIVES = 96  # at most, of synthetic sounds and again of background
# A negative vetoes within this share of the distance that nine in ten of a class's clips keep from
# all negatives. So a class that is itself a tone or a hiss is left alone.
VETO_REACH, VETO_QUANTILE = 0.6, 0.1

_last_nuisances = lru_cache(maxsize=1)(nuisances)  # every fold asks for the same


def locate(manifest: Manifest, runner: Runner, fitted: Clips) -> Tensors:
    limit = MAX_VALUES // manifest.network.embedding_width
    logits, embeddings, clips = score_frames(manifest, runner, fitted, limit)
    weights = frame_weights(clips, fitted.targets)
    centre = CENTRE_SHARE * (weights @ embeddings)
    targets = fitted.targets[clips]
    axes = damping_axes(unit(embeddings - centre), targets, weights, AXES, AXIS_VARIANCE)
    points = directions(embeddings, centre, axes)

    shares = targets.T * weights
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    prototypes = unit(shares @ points)
    cosines = points @ prototypes.T
    offsets = np.column_stack([np.vecdot(shares, term.T) for term in (cosines, logits)])

    synthetic = directions(_nuisances(manifest, runner).embeddings, centre, axes)
    background = points[~targets.any(axis=1)]
    negatives = np.concatenate([_summarise(synthetic), _summarise(background)])
    distances = 1 - nearest(points, negatives)
    reaches = [
        _reach(distances[_best_frames(clips, np.flatnonzero(members), own)])
        for members, own in zip(targets.T, cosines.T, strict=True)
    ]
    return {
        "unknown.centre": centre,
        "unknown.axes": axes,
        "unknown.prototypes": prototypes,
        "unknown.offsets": OFFSET_SHARE * offsets,
        "unknown.negatives": negatives,
        "unknown.reaches": np.array(reaches, np.float32),
    }


def _nuisances(manifest: Manifest, runner: Runner) -> Scores:
    network, first = manifest.network, np.zeros(1, np.int64)
    sounds = _last_nuisances(network.sample_rate, network.frame_samples, NUISANCES)
    batches = np.array_split(sounds, min(NUISANCES, -(-sounds.size // runner.batch_samples)))
    scores = [runner.score([Span(sound, first) for sound in batch]) for batch in batches]
    return Scores(*map(np.concatenate, zip(*scores, strict=True)))


def _summarise(points: Floats) -> Floats:
    """Spherical k-means, started from points as far from each other as can be."""
    if len(points) <= NEGATIVES:
        return points
    chosen, closest = [0], points @ points[0]
    while len(chosen) < NEGATIVES:
        chosen.append(int(closest.argmin()))
        closest = np.maximum(closest, points @ points[chosen[-1]])
    centres = points[chosen]
    for _ in range(5):
        members = np.eye(NEGATIVES, dtype=np.float32)[(points @ centres.T).argmax(axis=1)]
        centres = unit(members.T @ points)
    return centres


def _best_frames(clips: Indices, frames: Indices, values: Floats) -> Indices:
    """Of `frames`, each clip's highest: the others may well be only the clip's background."""
    falling = frames[np.argsort(-values[frames], kind="stable")]
    return falling[np.unique(clips[falling], return_index=True)[1]]


def _reach(distances: Floats) -> float:
    return VETO_REACH * float(np.quantile(distances, VETO_QUANTILE)) if len(distances) else 0.0
