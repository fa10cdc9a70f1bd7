"""New heads and their calibration, on a small base with random weights."""

import numpy as np
import pytest

from benchmarks.bundles import make_bundle, noise, trained_like
from earmark import Model
from earmark.errors import InvalidInput
from earmark.model.manifest import Manifest
from earmark.runtime.onnx.runner import CpuRunner
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Span
from earmark.runtime.torch.reference import seal
from earmark_trainer.calibration import unknown
from earmark_trainer.calibration.bounds import lower_bound
from earmark_trainer.calibration.thresholds import choose_thresholds
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.fitting.frames import frame_weights, score_frames
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.fitting.synthetic import nuisances
from earmark_trainer.fitting.transfer import Transfer
from tests.support.clips import FRAME, RATE, clips_of, one_hot, tiny, tones

BASE = seal(Manifest(network=tiny(2), labels=("x", "y")), trained_like(tiny(2)))


def build(train, held_out, **recipe):
    transfer = Transfer(BASE, Recipe(**recipe), "cpu")
    manifest = transfer.manifest(train.labels, train.multi_label)
    raw = seal(manifest, transfer.fit(train, None, seed=0).tensors)
    runner = transfer.runner(raw)
    trials = [unknown.hold_out(raw, runner, train, held_out)] if held_out else []
    bundle = seal(*unknown.calibrate(manifest, raw.tensors, runner, train, trials))
    return bundle, load_runner(bundle, "cpu")


def body(bundle):
    return [bundle.tensors[name] for name in list(bundle.manifest.network.tensors)[:-2]]


@pytest.mark.parametrize("held_out", [tones(one_hot(5, 5, 5), seed=1), None])
def test_five_clips_a_class_keep_their_tones_and_refuse_noise_and_hum(held_out):
    bundle, runner = build(tones(one_hot(5, 5, 5)), held_out)
    answers = answer(Model(bundle, runner), tones(one_hot(20, 20, 20), seed=2))
    assert answers.accuracy() == 1
    assert (answers.served == answers.targets).all(axis=1).mean() >= 0.9
    others = np.delete(nuisances(RATE, 2 * FRAME, 45, seed=1), np.s_[2::3], axis=0)  # but tones
    assert (
        np.mean(
            [
                Model(bundle, runner).classify(x, bundle.manifest.network.sample_rate).label is None
                for x in others
            ]
        )
        >= 0.9
    )
    assert all(map(np.array_equal, body(bundle), body(BASE)))
    assert {name: bundle.tensors[name].shape for name in bundle.manifest.tensors} == (
        bundle.manifest.tensors
    )


def test_a_class_that_is_itself_white_noise_is_kept():
    def clips(count, seed):
        rng, tone = np.random.default_rng(seed), tones(one_hot(count, 0, 0), seed=seed)
        hiss = rng.normal(0, rng.uniform(0.03, 0.15, (count, 1)), (count, 2 * FRAME))
        return clips_of([*map(tone.samples, range(count)), *hiss], one_hot(count, count))

    answers = answer(Model(*build(clips(8, 0), clips(8, 1))), clips(20, 2))
    assert answers.served[20:, 1].mean() >= 0.9


def test_a_known_sound_is_found_in_a_long_hiss():
    bundle, runner = build(tones(one_hot(5, 5, 5)), tones(one_hot(5, 5, 5), seed=1))
    hiss = np.random.default_rng(0).normal(0, 0.05, 300 * RATE).astype(np.float32)
    assert Model(bundle, runner).classify(hiss, bundle.manifest.network.sample_rate).label is None
    hiss[100 * RATE :][: 2 * FRAME] = tones([[0, 1, 0]], seed=3).samples(0)
    summary = Model(bundle, runner).classify(hiss, RATE)
    assert summary.label == "class_1"
    assert {(event.label, round(event.start)) for event in summary.events} == {("class_1", 100)}


def test_background_teaches_what_to_refuse():
    def clips(seed, background):
        """Background is the first tone with the third over it."""
        targets = np.array([[1, 0, 0], [0, 1, 0], *[[1, 0, 1]] * background] * 8)
        made = tones(targets, seed=seed)
        return clips_of(
            [*map(made.samples, range(len(made)))], targets[:, :2] * (1 - targets[:, 2:])
        )

    answers = answer(Model(*build(clips(0, 1), clips(1, 1))), clips(2, 1))
    assert (answers.served == answers.targets).all(axis=1).mean() >= 0.9


def test_overlapping_classes_are_each_found():
    targets = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [0, 0, 0]] * 6
    train, held_out, test = (tones(targets, seed=seed, multi_label=True) for seed in range(3))
    bundle, runner = build(train, held_out)
    assert (bundle.manifest.activation, bundle.manifest.aggregate) == ("sigmoid", "max")
    assert (answer(Model(bundle, runner), test).served == test.targets).mean() >= 0.9
    assert (
        Model(bundle, runner).classify(test.samples(5), bundle.manifest.network.sample_rate).label
        is None
    )


def test_fine_tuning_changes_the_body():
    recipe = {"fine_tune": True, "epochs": 2, "optimiser": "adamw", "augment": False}
    bundle, runner = build(tones(one_hot(5, 5, 5)), tones(one_hot(3, 3, 3), seed=1), **recipe)
    assert not all(map(np.array_equal, body(bundle), body(BASE)))
    assert answer(Model(bundle, runner), tones(one_hot(5, 5, 5), seed=2)).accuracy() == 1


def test_each_frame_is_embedded_once_and_scored_as_when_served(monkeypatch):
    clips, transfer = tones(one_hot(2, 2, 2)), Transfer(BASE, Recipe(), "cpu")
    manifest = transfer.manifest(clips.labels, multi_label=False)
    bundle = seal(manifest, transfer.fit(clips, None, seed=0).tensors)
    spans = [Span(clips.samples(0), np.array([0, FRAME // 2]))]
    served = load_runner(bundle, "cpu").score(spans).logits
    monkeypatch.delattr(CpuRunner, "score")
    transfer.fit(clips.subset([0, 2, 4]), None, seed=0)
    np.testing.assert_allclose(transfer.runner(bundle).score(spans).logits, served, atol=1e-3)


def test_only_a_pooling_network_takes_another_frame():
    longer = Recipe(frame_seconds=2)
    assert Transfer(BASE, longer, "cpu").manifest(["a"], True).network.frame_samples == 2 * RATE
    for recipe in (longer, Recipe(frame_seconds=0.02)):
        with pytest.raises(InvalidInput, match="frame_seconds"):
            Transfer(make_bundle("abdoli-8000"), recipe, "cpu").manifest(["a"], True)


def test_a_base_takes_no_other_window():
    with pytest.raises(InvalidInput, match="window"):
        Transfer(BASE, Recipe(window="hamming"), "cpu")


def test_a_large_dataset_is_thinned_but_keeps_its_rare_class():
    clips = clips_of([noise(81 * FRAME // 2) + 0.01, noise(100), noise(FRAME + 1)], one_hot(2, 1))
    runner = load_runner(BASE, "cpu")
    everything = score_frames(Model(BASE, runner), clips, 5000)
    assert np.bincount(everything.clips).tolist() == [80, 1, 2]
    owners = score_frames(Model(BASE, runner), clips, 60).clips
    assert len(owners) <= 60
    assert np.bincount(owners, frame_weights(owners, clips.targets)) == pytest.approx(
        [0.25, 0.25, 0.5]
    )


def test_thresholds_move_only_as_far_as_the_evidence_asks():
    targets = np.float32([[1, 1, 1, 0]] * 20 + [[0, 0, 0, 0]] * 20)
    rows = np.float32([[0.95, 0.32, 0.95, 0.1]] * 20 + [[0.05, 0.05, 0.68, 0.1]] * 20)
    assert choose_thresholds(rows, np.arange(40), targets) == (0.5, 0.3, 0.7, 0.5)


@pytest.mark.parametrize("count", [10, 50, 400])
def test_the_bound_keeps_its_share_of_new_clips_however_few_set_it(count):
    rng = np.random.default_rng(0)
    bounds = [lower_bound(rng.normal(size=count), 0.04) for _ in range(400)]
    assert 0.02 < np.mean(rng.normal(size=(2000, 1)) < bounds) < 0.055
