"""New heads and their calibration, on a small base with random weights."""

import numpy as np
import pytest

from benchmarks.bundles import make_bundle, noise, trained_like
from earmark import Model
from earmark.errors import InvalidInput
from earmark.model.manifest import Manifest
from earmark.runtime.onnx.runner import CpuRunner
from earmark.runtime.runners import load_runner
from earmark.runtime.torch.reference import seal
from earmark_trainer.calibration.bounds import lower_bound
from earmark_trainer.calibration.calibrate import HeldOut, calibrate
from earmark_trainer.calibration.novelty import Prototypes
from earmark_trainer.calibration.thresholds import choose_thresholds
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.data.others import other_sounds
from earmark_trainer.data.synthetic import featureless
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.fitting import examples
from earmark_trainer.fitting.loop import Task
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.fitting.transfer import Transfer
from tests.support.clips import FRAME, RATE, clips_of, one_hot, tiny, tones

BASE = seal(Manifest(network=tiny(2), labels=("x", "y")), trained_like(tiny(2)))
OTHERS = other_sounds(RATE, ["tone"])
MIXER = Mixer(RATE, OTHERS, None)


def build(train, held_out, ambience=None, **fields):
    transfer = Transfer(BASE, recipe := Recipe(**fields), "cpu")
    manifest = transfer.manifest(train.labels, train.multi_label)
    tensors = transfer.fit(Task(train, recipe, MIXER, OTHERS[::6], ambience)).tensors
    embedder = transfer.embedder(manifest, tensors, MIXER)
    prototypes = Prototypes.of(embedder.of_clips(train, mixed=False), len(train.labels))
    sounds = embedder.of_clips(held_out, mixed=True) + embedder.of_others(OTHERS[1::12], mixed=True)
    scored = HeldOut.of(sounds, *list(tensors.values())[-2:], prototypes)
    bundle = seal(*calibrate(manifest, tensors, prototypes, scored, recipe.refused_share))
    return Model(bundle, load_runner(bundle, "cpu"))


def body(bundle):
    return [bundle.tensors[name] for name in list(bundle.manifest.network.tensors)[:-2]]


@pytest.fixture(scope="module")
def few():
    return build(tones(one_hot(5, 5, 5)), tones(one_hot(5, 5, 5), seed=1))


def test_five_clips_a_class_keep_their_tones_and_refuse_noise_and_hum(few):
    answers = answer(few, tones(one_hot(20, 20, 20), seed=2))
    assert answers.accuracy() == 1
    assert (answers.served == answers.targets).all(axis=1).mean() >= 0.9
    others = np.delete(featureless(RATE, 2 * FRAME, 45, seed=1), np.s_[2::3], axis=0)  # but tones
    assert np.mean([few.classify(x, RATE).label is None for x in others]) >= 0.9
    assert all(map(np.array_equal, body(few.bundle), body(BASE)))
    shapes = few.bundle.manifest.tensors
    assert {name: few.bundle.tensors[name].shape for name in shapes} == shapes


def test_a_known_sound_is_found_over_a_long_hiss(few):
    hiss = np.random.default_rng(0).normal(0, 0.02, 300 * RATE).astype(np.float32)
    assert few.classify(hiss, RATE).label is None
    hiss[100 * RATE :][: 2 * FRAME] += tones([[0, 1, 0]], seed=3).samples(0)
    result = few.classify(hiss, RATE)
    assert result.label == "class_1"
    assert [(event.label, round(event.start, 1)) for event in result.events] == [("class_1", 100)]


def test_a_class_that_is_itself_white_noise_is_kept():
    def clips(count, seed):
        rng, tone = np.random.default_rng(seed), tones(one_hot(count, 0, 0), seed=seed)
        hiss = rng.normal(0, rng.uniform(0.03, 0.15, (count, 1)), (count, 2 * FRAME))
        return clips_of([*map(tone.samples, range(count)), *hiss], one_hot(count, count))

    assert answer(build(clips(8, 0), clips(8, 1)), clips(20, 2)).served[20:, 1].mean() >= 0.9


def test_background_teaches_what_to_refuse():
    def clips(seed):
        """Background is the first tone with the third over it."""
        targets = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]] * 8)
        made = tones(targets, seed=seed)
        return clips_of([*map(made.samples, range(24))], targets[:, :2] * (1 - targets[:, 2:]))

    answers = answer(build(clips(0), clips(1)), clips(2))
    assert (answers.served == answers.targets).all(axis=1).mean() >= 0.9


def test_ambience_that_holds_the_wanted_sounds_does_not_teach_them_as_none():
    site = tones([[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0]] * 10, samples=12 * FRAME, seed=4)
    ambience = clips_of([*map(site.samples, range(40))], np.zeros((40, 0)))

    def two(count, seed):
        made = tones(one_hot(count, count, 0), seed=seed)
        return clips_of([*map(made.samples, range(2 * count))], one_hot(count, count))

    model = build(two(5, 0), two(5, 1), ambience)
    answers = answer(model, two(20, 2))
    assert (answers.served == answers.targets).all(axis=1).mean() >= 0.9
    assert model.classify(site.samples(1), RATE).label is None


def test_overlapping_classes_are_each_found():
    targets = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [0, 0, 0]] * 6
    train, held_out, test = (tones(targets, seed=seed, multi_label=True) for seed in range(3))
    model = build(train, held_out)
    assert (model.bundle.manifest.activation, model.bundle.manifest.aggregate) == ("sigmoid", "max")
    assert (answer(model, test).served == test.targets).mean() >= 0.9
    assert model.classify(test.samples(5), RATE).label is None


def test_fine_tuning_changes_the_body():
    recipe = {"fine_tune": True, "epochs": 2, "optimiser": "adamw", "augment": False}
    model = build(tones(one_hot(5, 5, 5)), tones(one_hot(3, 3, 3), seed=1), **recipe)
    assert not all(map(np.array_equal, body(model.bundle), body(BASE)))
    assert answer(model, tones(one_hot(5, 5, 5), seed=2)).accuracy() == 1


def test_folds_embed_each_sound_once(monkeypatch):
    clips, transfer = tones(one_hot(2, 2, 2)), Transfer(BASE, recipe := Recipe(), "cpu")
    transfer.fit(Task(clips, recipe, MIXER, OTHERS[:4]))
    monkeypatch.delattr(CpuRunner, "score")
    assert transfer.fit(Task(clips.subset([0, 2, 4]), recipe, MIXER, OTHERS[:2])).tensors


def test_only_a_pooling_network_takes_another_frame():
    longer = Recipe(frame_seconds=2)
    assert Transfer(BASE, longer, "cpu").manifest(["a"], True).network.frame_samples == 2 * RATE
    for recipe in (longer, Recipe(frame_seconds=0.02)):
        with pytest.raises(InvalidInput, match="frame_seconds"):
            Transfer(make_bundle("abdoli-8000"), recipe, "cpu").manifest(["a"], True)


def test_a_base_takes_no_other_window():
    with pytest.raises(InvalidInput, match="window"):
        Transfer(BASE, Recipe(window="hamming"), "cpu")


def test_a_large_dataset_is_thinned_but_keeps_its_rare_class(monkeypatch):
    clips = clips_of([noise(100 * RATE), noise(100 * RATE, 1), noise(FRAME)], one_hot(2, 1))
    embedder = examples.Embedder(BASE.manifest, BASE.tensors, MIXER, "cpu")
    assert len(embedder.of_clips(clips, mixed=False)) == 21
    monkeypatch.setattr(examples, "CLIP_VALUES", 200 * BASE.manifest.network.embedding_width)
    kept = [example.target.argmax() for example in embedder.of_clips(clips, mixed=False)]
    assert sorted(kept) == [0, 0, 0, 1]


def test_a_class_leaves_the_common_threshold_only_as_far_as_its_evidence_asks():
    targets = np.float32([[1, 1, 1, 0]] * 20 + [[0, 0, 0, 0]] * 20)
    rows = np.float32([[0.95, 0.95, 0.95, 0.1]] * 20 + [[0.05, 0.05, 0.68, 0.1]] * 20)
    assert choose_thresholds(rows, targets, np.ones(40, np.float32)) == (0.7,) * 4
    rows[:20, 1] = 0.32
    assert choose_thresholds(rows, targets, np.ones(40, np.float32))[1:3] == (0.3, 0.7)


@pytest.mark.parametrize("count", [10, 50, 400])
def test_the_bound_keeps_its_share_of_new_clips_however_few_set_it(count):
    rng = np.random.default_rng(0)
    bounds = [lower_bound(rng.normal(size=count), 0.04) for _ in range(400)]
    assert 0.02 < np.mean(rng.normal(size=(2000, 1)) < bounds) < 0.055
