from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn

from benchmarks.clips import clips_of
from earmark import Model
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.evaluation.metrics import Answers, measure
from tests.support.scorers import RATE, Echo, saying, toy

LABELS = ("a", "b", "c")
ONE_HOT = np.eye(3, dtype=bool)


def test_single_label_results_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    true = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    scores = np.float32(rng.dirichlet([1, 1, 1], 200) + 0.3 * ONE_HOT[true]) / 1.3
    top = scores.argmax(1)
    results = measure(
        Answers(ONE_HOT[true], scores, ONE_HOT[top], ONE_HOT[top]), LABELS, multi_label=False
    )

    assert results.accuracy == sklearn.accuracy_score(true, top)
    assert results.macro_f1 == pytest.approx(sklearn.f1_score(true, top, average="macro"))
    rows = [(row.precision, row.recall, row.f1, row.clips) for row in results.classes]
    np.testing.assert_allclose(
        np.transpose(rows), sklearn.precision_recall_fscore_support(true, top)
    )
    cells = sklearn.confusion_matrix(true, top)
    assert [cell.clips for cell in results.confusion] == cells[cells > 0].tolist()


def test_multi_label_results_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    true = rng.random((200, 3)) < 0.3
    scores = np.float32((0.7 * rng.random((200, 3)) + 0.3 * true).round(1))  # with ties
    results = measure(
        Answers(true, scores, ONE_HOT[scores.argmax(1)], scores > 0.5), LABELS, multi_label=True
    )
    assert results.macro_f1 == pytest.approx(sklearn.f1_score(true, scores > 0.5, average="macro"))
    expected = sklearn.average_precision_score(true, scores)
    assert results.mean_average_precision == pytest.approx(expected)


def test_refusals_silence_and_background():
    targets = np.array([[1, 0], [1, 0], [0, 1], [1, 0], [0, 0], [0, 0]], bool)
    scores = np.float32([[0.95, 0.05], [0.55, 0.45], [0.95, 0.05], [0, 0], [1, 0], [1, 0]])
    served = np.array([[1, 0], [0, 0], [1, 0], [0, 0], [0, 0], [1, 0]], bool)
    top = scores > 0.5
    results = measure(Answers(targets, scores, top, served), "ab", multi_label=False)
    assert (results.clips, results.accuracy) == (4, 0.5)
    assert (results.labelled_share, results.labelled_accuracy) == (0.5, 0.5)
    assert (results.background_clips, results.background_refused) == (2, 0.5)
    assert results.calibration_error == pytest.approx((0.45 + 2 * 0.45) / 4)


def test_a_detector_that_always_fires_is_not_accurate():
    targets, always = np.array([[1], [0], [0], [0]], bool), np.ones((4, 1), bool)
    results = measure(
        Answers(targets, np.float32(always), always, always), ["owl"], multi_label=True
    )
    assert (results.accuracy, results.labelled_accuracy) == (0.25, 0.25)
    assert results.calibration_error == 0.75


def test_a_tied_vote_is_broken_as_the_server_breaks_it():
    bundle = toy(aggregate="vote")
    tied = saying([(0.5, 0.45, 0.05), (0.05, 0.9, 0.05)]) / 8  # within the range of 16 bits
    clips = clips_of([tied], [[0, 1, 0]], rate=RATE)
    clips = replace(clips, labels=bundle.manifest.labels)
    assert answer(Model(bundle, Echo(bundle)), clips).accuracy() == 1
