"""Calibrating "none of these" and the event thresholds on clips that were held out of fitting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from earmark.inference.unknown import Likeness, likeness

from earmark import Model
from earmark.arrays import Floats, Indices, Tensors
from earmark.inference.aggregation import probabilities
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest, Unknown
from earmark.runtime.scoring import Runner, Scores
from earmark_trainer.calibration.bounds import lower_bound
from earmark_trainer.calibration.prototypes import MAX_VALUES, locate
from earmark_trainer.calibration.thresholds import choose_thresholds
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting.frames import score_frames

REFUSED_SHARE = 0.05  # of new clips of the model's own classes
DOUBTED_SHARE = 0.2  # of them, which a long and varied recording may outweigh
DROPPED_SHARE = 0.05  # of the frames that a known clip has of its own class
LOGIT_SHARE = 0.7  # the logit's spread in familiarity, against the cosine's
# However alike the held-out clips are, the threshold leaves this share of the way from them to
# what a wrong class scores, so that another microphone or codec does not turn a class unknown.
LEAST_SLACK = 0.3


class Trial(NamedTuple):
    """What one fitted model made of clips that it had not seen: one row per frame.

    Familiarity is measured from each model's own classes, so trials of several folds can be pooled
    and can calibrate weights that were refitted on everything.
    """

    logits: Floats
    like: Likeness
    runner_up: Likeness  # as if the likeliest class did not exist
    clips: Indices
    targets: Floats  # one row per clip


def hold_out(bundle: Bundle, runner: Runner, fitted: Clips, held_out: Clips) -> Trial:
    manifest = bundle.manifest
    return _trial(manifest, locate(manifest, runner, fitted), runner, held_out)


def calibrate(
    manifest: Manifest, tensors: Tensors, runner: Runner, fitted: Clips, trials: Sequence[Trial]
) -> tuple[Manifest, Tensors]:
    """`runner` runs `tensors`, which were fitted on `fitted`. Set the temperature first."""
    located = locate(manifest, runner, fitted)
    if not any(trial.targets.any() for trial in trials):
        trials = [_trial(manifest, located, runner, fitted)]  # nothing could be held out
    pooled = _pool(trials)
    rule = _rule(pooled, manifest, located)

    heard = (pooled.like.vetoes <= 0) & (pooled.like.familiarity(rule.logit_weight) >= rule.hold)
    rows = probabilities(pooled.logits, manifest) * heard[:, None]
    update = {"unknown": rule, "thresholds": choose_thresholds(rows, pooled.clips, pooled.targets)}
    return manifest.model_copy(update=update), {**tensors, **located}


def _trial(manifest: Manifest, located: Tensors, runner: Runner, clips: Clips) -> Trial:
    limit = MAX_VALUES // manifest.network.embedding_width
    logits, embeddings, owners = score_frames(
        Model(Bundle(manifest.model_copy(update={"unknown": None}), {}), runner), clips, limit
    )
    like = likeness(Scores(logits, embeddings), located)
    others = logits.copy()
    others[np.arange(len(others)), like.classes] = logits.min(axis=1)
    runner_up = likeness(Scores(others, embeddings), located)
    scored, rows = np.unique(owners, return_inverse=True)
    return Trial(logits, like, runner_up, rows, clips.targets[scored])


def _pool(trials: Sequence[Trial]) -> Trial:
    logits, likes, runners_up, clips, targets = zip(*trials, strict=True)
    firsts = np.cumsum([0, *map(len, targets[:-1])])
    return Trial(
        np.concatenate(logits),
        Likeness(*map(np.concatenate, zip(*likes, strict=True))),
        Likeness(*map(np.concatenate, zip(*runners_up, strict=True))),
        np.concatenate([rows + first for rows, first in zip(clips, firsts, strict=True)]),
        np.concatenate(targets),
    )


def _rule(trial: Trial, manifest: Manifest, located: Tensors) -> Unknown:
    labelled = trial.targets.max(axis=1) > 0
    cosines, logits = (x[labelled[trial.clips]] for x in (trial.like.cosines, trial.like.logits))
    # Where classes overlap, the event thresholds already judge the logits.
    share = LOGIT_SHARE if manifest.activation == "softmax" else 0
    logit_weight = share * float(cosines.std()) / max(float(logits.std()), 1e-3)

    familiarity = trial.like.familiarity(logit_weight)
    firsts = np.flatnonzero(np.diff(trial.clips, prepend=-1))
    known = np.maximum.reduceat(familiarity, firsts)[labelled]  # each clip's best frame
    typical = float(np.median(known))
    wrong = float(np.median(trial.runner_up.familiarity(logit_weight)[labelled[trial.clips]]))
    if len(manifest.labels) == 1:
        wrong = 0.0  # halfway from the class to a sound that has nothing in common with it
    loosest = typical - LEAST_SLACK * (typical - wrong)

    threshold = min(lower_bound(known, REFUSED_SHARE), loosest)
    own = familiarity[trial.targets[trial.clips, trial.like.classes] > 0]
    return Unknown(
        logit_weight=logit_weight,
        threshold=threshold,
        hold=min(lower_bound(own, DROPPED_SHARE), threshold) if len(own) else threshold,
        sure=min(lower_bound(known, DOUBTED_SHARE), loosest),
        axes=len(located["unknown.axes"]),
    )
