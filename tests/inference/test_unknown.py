"""The rule for "none of these", on embeddings whose familiarity is plain to see."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.bundles import make_bundle
from earmark.errors import InvalidBundle
from earmark.inference.aggregation import probabilities
from earmark.inference.unknown import Judge
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.manifest import Unknown
from earmark.runtime.scoring import Scores
from tests.support.scorers import RATE, toy

CAT, DOG, RAIN = range(3)
RULE = Unknown(logit_weight=0, threshold=0.6, hold=0.4, sure=0.8, axes=1)
AXES = np.eye(5, dtype=np.float32)  # the three classes, a negative, and anything else
TENSORS = {
    "unknown.centre": np.zeros(5, np.float32),
    "unknown.axes": np.zeros((1, 5), np.float32),
    "unknown.prototypes": AXES[:3],
    "unknown.vetoes": AXES[[3, 3, 3]],
    "unknown.offsets": np.float32([[0, 0, 0.5]] * 3),
}


def frames(*pairs, rest=4, logit=3):
    """Each is a class and a familiarity."""
    classes, cosines = np.array([pair[0] for pair in pairs]), np.float32([[p[1]] for p in pairs])
    embeddings = cosines * AXES[classes] + np.sqrt(1 - cosines**2) * AXES[rest]
    return Scores(np.where(AXES[classes, :3] > 0, np.float32(logit), -9), embeddings)


def judged(*batches, thresholds=(0.5,) * 3, unknown=RULE, **fields):
    manifest = toy(unknown=unknown, **fields).manifest
    judge = Judge(Bundle(manifest, TENSORS), RATE, thresholds, hysteresis=0.2)
    rows = [probabilities(batch.logits, manifest) for batch in batches]
    known = np.concatenate([judge.push(*pair) for pair in zip(batches, rows, strict=True)])
    return known.tolist(), judge.label(np.concatenate(rows).mean(axis=0))


def hour(mean, spread):
    values = np.random.default_rng(0).normal(mean, spread, 3600).clip(-1, 0.7)
    return frames(*((RAIN, value) for value in values))


def test_a_class_is_harder_to_start_than_to_hold():
    heard = frames((DOG, 0.5), (DOG, 0.7), (DOG, 0.5), (CAT, 0.5), (DOG, 0.5), (DOG, 0.3))
    assert judged(heard) == ([False, True, True, False, False, False], DOG)


def test_unfamiliar_sound_has_no_label_unless_the_version_has_no_rule():
    assert judged(frames((DOG, 0.5), (DOG, 0.2))) == ([False, False], None)
    assert judged(frames((DOG, 0.5), (DOG, 0.2)), unknown=None) == ([True, True], DOG)


def test_a_frame_like_a_negative_is_refused_however_familiar():
    assert judged(frames((RAIN, 0.8), rest=3)) == ([False], None)
    assert judged(frames((RAIN, 0.9), rest=3)) == ([True], RAIN)


def test_a_steady_negative_does_not_slip_through_but_a_class_after_it_is_heard():
    hiss = frames(*[(RAIN, 0.8)] * 8, (RAIN, 0.9), rest=3)
    assert judged(hiss, frames((DOG, 0.7))) == ([False] * 9 + [True], DOG)


def test_the_logit_counts():
    rule = RULE.model_copy(update={"logit_weight": 0.1})
    weak, strong = frames((DOG, 0.4), logit=1), frames((DOG, 0.4), logit=3)
    assert judged(weak, strong, unknown=rule)[0] == [False, True]


def test_among_known_sounds_the_aggregate_decides():
    assert judged(frames(*[(RAIN, 0.7)] * 100, (DOG, 1)))[1] == RAIN


def test_a_faint_bark_is_not_lost_in_hours_of_steady_noise():
    assert judged(hour(0.2, 0.02), frames((DOG, 0.61)), hour(0.2, 0.02))[1] == DOG


def test_hours_of_varied_noise_cross_the_threshold_but_name_nothing():
    known, label = judged(hour(0.3, 0.15), hour(0.3, 0.15))
    assert any(known)
    assert label is None
    assert judged(hour(0.3, 0.15), frames((DOG, 0.85)), hour(0.3, 0.15))[1] == DOG


def test_overlapping_classes_need_a_threshold_which_a_request_may_lower():
    faint = frames((DOG, 0.9), logit=-1)
    assert judged(faint, activation="sigmoid") == ([False], None)
    assert judged(faint, activation="sigmoid", thresholds=(0.5, 0.2, 0.5)) == ([True], DOG)
    only_cats = (0.5, np.inf, np.inf)
    assert judged(frames((DOG, 0.9)), activation="sigmoid", thresholds=only_cats) == ([True], DOG)


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0, 1)), min_size=2, max_size=60), st.data())
def test_batches_do_not_matter(pairs, data):
    cut = data.draw(st.integers(1, len(pairs) - 1))
    assert judged(frames(*pairs[:cut]), frames(*pairs[cut:])) == judged(frames(*pairs))


def test_memory_does_not_grow_with_the_recording():
    manifest, batch = toy(unknown=RULE).manifest, hour(0.3, 0.15)
    judge, rows = Judge(Bundle(manifest, TENSORS), RATE, (0.5,) * 3, 0.2), batch.logits
    tracemalloc.start()
    try:
        for _ in range(5):
            judge.push(batch, rows)
        assert tracemalloc.get_traced_memory()[0] < 10_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "change",
    [
        {"unknown.offsets": np.zeros(2, np.float32)},
        {"unknown.vetoes": np.zeros((2, 64), np.float32)},
        {"unknown.centre": np.full(64, np.nan, np.float32)},
    ],
)
def test_a_bundle_must_hold_the_tensors_that_its_rule_calls_for(change):
    bundle = make_bundle(unknown=RULE)
    shapes = RULE.tensors(bundle.manifest.network)
    tensors = {**bundle.tensors, **{k: np.zeros(size, np.float32) for k, size in shapes.items()}}
    assert archive.unpack(archive.pack(Bundle(bundle.manifest, tensors))).manifest.unknown == RULE
    with pytest.raises(InvalidBundle, match=next(iter(change))):
        archive.unpack(archive.pack(Bundle(bundle.manifest, tensors | change)))
