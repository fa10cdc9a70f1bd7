"""Calibration, on logits whose true probabilities are known."""

import numpy as np
import pytest

from earmark.inference.probabilities import probabilities
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Scores
from earmark_trainer.calibration import calibrate as calibration
from earmark_trainer.calibration.calibrate import HeldOut, calibrate
from earmark_trainer.calibration.novelty import Prototypes
from tests.support.scorers import toy

NOWHERE = Prototypes(*(np.zeros(shape, np.float32) for shape in (1, (1, 1), (3, 1), 3)))


def calibrated(logits, targets, activation):
    """The manifest, and the probabilities that serving gives the same frames."""
    count, ones = len(logits), np.ones(len(logits), np.int64)
    held_out = HeldOut(
        np.float32(logits), np.zeros(count, np.float32), ones, np.float32(targets), ones == 0, ones
    )
    tensors = {"layers.1.bias": np.zeros(3, np.float32)}
    manifest, tensors = calibrate(
        toy(activation=activation).manifest, tensors, NOWHERE, held_out, 0.04
    )
    scores = Scores(held_out.logits + tensors["layers.1.bias"], np.zeros((count, 1), np.float32))
    return manifest, probabilities(scores, Bundle(manifest, tensors))


@pytest.mark.parametrize("scale", [0.4, 3])
def test_the_temperature_undoes_a_scale(scale):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3000, 3))
    targets = np.eye(3)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    manifest, _ = calibrated(logits * scale, targets, "softmax")
    assert manifest.temperature == pytest.approx(scale, rel=0.12)


def test_overlapping_classes_get_their_true_probabilities_back(monkeypatch):
    rng = np.random.default_rng(0)
    logits = rng.normal(-2, 2, (3000, 3))
    targets = logits + rng.logistic(size=logits.shape) > 0
    labelled = targets.any(axis=1)
    monkeypatch.setattr(calibration, "OTHERS_FOR_EACH_SOUND", (~labelled).sum() / labelled.sum())
    _, (served, _) = calibrated(3 * logits + 5, targets, "sigmoid")
    assert np.abs(served - 1 / (1 + np.exp(-logits))).max() < 0.04


def test_clean_clips_are_kept_even_where_other_sounds_score_as_high():
    rng = np.random.default_rng(0)
    known = np.arange(2000) < 1000
    logits = np.column_stack([rng.normal(2 * known, 1), np.full((2000, 2), -30)])
    _, (_, unknown) = calibrated(logits, known[:, None] * [1, 0, 0], "softmax")
    assert 0.94 < np.mean(unknown[known] < 0.5) < 0.97
    assert np.mean(unknown[~known] > 0.5) > 0.5


def test_a_few_right_answers_do_not_make_a_model_certain():
    targets = np.eye(6, 3)
    _, (served, _) = calibrated(30 * targets - 10, targets, "softmax")
    assert 0.5 < served.max() < 0.9
