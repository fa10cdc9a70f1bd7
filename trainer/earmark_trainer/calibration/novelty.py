"""The `unknown.*` tensors: where a model's classes lie, and where sounds that are none of them."""

from functools import lru_cache

import numpy as np
from earmark.inference.unknown import directions, unit

from earmark import Model
from earmark.arrays import Tensors
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.runtime.scoring import Runner, Scores, Span
from earmark_trainer.calibration.veto import fit_veto, thinned
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting.damping import damping_axes
from earmark_trainer.fitting.frames import frame_weights, score_frames
from earmark_trainer.fitting.synthetic import nuisances

MAX_VALUES = 40_000_000  # of embeddings held at once
# From the origin every embedding points much the same way, and from the mean an unfamiliar one
# points anywhere. Most of the way there told them apart best.
CENTRE_SHARE = 0.65
AXES, AXIS_VARIANCE = 32, 0.006
OFFSET_SHARE = 0.5  # of a class's mean, so that a varied class is not refused for being varied
NUISANCES = 300

_last_nuisances = lru_cache(maxsize=1)(nuisances)  # every fold asks for the same


def locate(manifest: Manifest, runner: Runner, fitted: Clips) -> Tensors:
    limit = MAX_VALUES // manifest.network.embedding_width
    logits, embeddings, clips = score_frames(
        Model(Bundle(manifest.model_copy(update={"unknown": None}), {}), runner), fitted, limit
    )
    weights = frame_weights(clips, fitted.targets)
    centre = CENTRE_SHARE * (weights @ embeddings)
    targets = fitted.targets[clips]
    axes = damping_axes(unit(embeddings - centre), targets, weights, AXES, AXIS_VARIANCE)
    points = directions(embeddings, centre, axes)

    shares = targets.T * weights
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    prototypes = unit(shares @ points)
    cosines = points @ prototypes.T
    typical = np.column_stack([np.vecdot(shares, term.T) for term in (cosines, logits)])

    synthetic = directions(_nuisances(manifest, runner).embeddings, centre, axes)
    negatives = np.concatenate([synthetic, points[thinned(np.flatnonzero(~targets.any(axis=1)))]])
    vetoes = []
    for members, own in zip(targets.T, cosines.T, strict=True):
        # A clip's less typical frames may well be only its background.
        mean = np.bincount(clips, own)[clips] / np.bincount(clips)[clips]
        rows = thinned(np.flatnonzero((members > 0) & (own >= mean - 1e-6)))
        vetoes.append(fit_veto(points[rows], clips[rows], fitted.sources[clips[rows]], negatives))
    veto_weights, veto_offsets = zip(*vetoes, strict=True)
    return {
        "unknown.centre": centre,
        "unknown.axes": axes,
        "unknown.prototypes": prototypes,
        "unknown.vetoes": np.array(veto_weights),
        "unknown.offsets": np.column_stack(
            [OFFSET_SHARE * typical, np.array(veto_offsets, np.float32)]
        ),
    }


def _nuisances(manifest: Manifest, runner: Runner) -> Scores:
    network, first = manifest.network, np.zeros(1, np.int64)
    sounds = _last_nuisances(network.sample_rate, network.frame_samples, NUISANCES)
    batches = np.array_split(sounds, min(NUISANCES, -(-sounds.size // runner.batch_samples)))
    scores = [runner.score([Span(sound, first) for sound in batch]) for batch in batches]
    return Scores.join(scores)
