import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.errors import InvalidDataset
from earmark_trainer.data.others import other_sounds
from earmark_trainer.data.splits import leaked_sources, plan, shuffled
from earmark_trainer.evaluation.summary import data_warnings
from tests.support.datasets import described


def sizes(split):
    return len(split.train), len(split.validation), len(split.test)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(0, 99), st.booleans())
def test_no_source_is_on_two_sides_and_no_test_clip_calibrates(counts, seed, cross_validate):
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(len(counts) + 1), [rng.integers(2, 40), *counts])
    sources = np.repeat(np.arange(len(owners)), rng.integers(1, 5, len(owners)))
    clips = described(np.where(owners == 4, -1, owners)[sources], sources)
    made = plan(clips, cross_validate=cross_validate)

    for split in (*made.folds, made.final):
        sides = [{*sources[side]} for side in (split.train, split.validation, split.test)]
        assert sum(map(len, sides)) == len(set().union(*sides))
        assert clips.targets[split.train].any(0).all()
    assert sum(sizes(made.final)) == len(clips)
    for split in made.tested:
        for witness in made.calibrating(split):
            held_out = witness.validation if len(witness.validation) else witness.test
            assert not {*sources[held_out]} & {*sources[split.test]}


def test_each_class_gives_its_share_of_sources():
    clips = described([0] * 200 + [1] * 20 + [-1] * 50)
    made = plan(clips)
    assert (made.protocol, made.folds) == ("held-out sources", [])
    assert clips.targets[made.final.test].sum(0).tolist() == [40, 4]
    assert sizes(made.final) == (184, 32, 54)


def test_a_split_does_not_depend_on_the_order_of_the_files():
    clips = described([0, 1] * 30)
    others = clips.subset(np.arange(60)[::-1])
    assert {*clips.digests[plan(clips).final.test]} == {*others.digests[plan(others).final.test]}


def test_five_clips_a_class_are_cross_validated_and_all_fitted():
    clips = described([0, 1] * 5 + [2], folds=[1] * 10 + [2])
    made = plan(clips)
    assert made.protocol == "cross-validation"
    assert [sizes(fold) for fold in made.tested] == [(9, 0, 2)] * 5
    assert sizes(made.final) == (11, 0, 0)
    assert data_warnings(clips, made, None)[1:] == ["No clip of class 2 is tested. Add recordings."]


def test_a_small_dataset_keeps_its_own_folds():
    clips = described([0, 1] * 6, folds=[3] * 6 + [7] * 6)
    made = plan(clips)
    assert [{*clips.folds[fold.test]} for fold in made.tested] == [{3}, {7}]
    assert sizes(made.final) == (12, 0, 0)


def test_the_datasets_own_split_comes_before_its_folds():
    parts = ["train"] * 40 + ["validation"] * 6 + ["test"] * 14
    clips = described([0, 1] * 30, folds=[1, 1, 2, 2, 10, 10] * 10, parts=parts)
    assert sizes(plan(clips).final) == (40, 6, 14)
    assert plan(clips, test_fold=2).final.name == "fold 2"
    assert plan(described([0, 1] * 30, folds=clips.folds)).final.name == "fold 10"
    every = plan(clips, cross_validate=True).tested
    assert [fold.name for fold in every] == ["fold 1", "fold 2", "fold 10"]


def test_a_validation_split_of_background_alone_does_not_calibrate():
    parts = ["train"] * 40 + ["validation"] * 2 + ["test"] * 4
    clips = described([0, 1] * 20 + [-1, -1, 0, 1, 0, 1], parts=parts)
    assert clips.targets[plan(clips).final.validation].any(0).all()


def test_a_small_training_split_is_not_cut_further():
    made = plan(described([0, 1] * 10, parts=["train"] * 10 + ["test"] * 10))
    assert [sizes(split) for split in made.tested] == [(10, 0, 10)]
    assert sorted(np.concatenate([fold.test for fold in made.folds])) == [*range(10)]


def test_a_leak_in_given_folds_is_reported_and_copies_are_not_trained_on():
    digests, sources = [0, 1, 2, 3, 0, 5, 6, 7], [0, 1, 2, 3, 0, 1, 6, 7]
    clips = described([0, 1] * 4, sources, folds=[1] * 4 + [2] * 4, digests=digests)
    made = plan(clips, test_fold=2)
    assert made.final.train.tolist() == [1, 2, 3]
    assert leaked_sources(clips, made.final).tolist() == [1]
    assert "1 source recording(s) on both sides" in data_warnings(clips, made, None)[0]


def test_the_shuffled_control_keeps_sizes_and_splits_sources():
    sources = np.arange(120) // 4
    clips = described(sources % 2, sources, folds=sources % 3)
    honest, control = (plan(each, test_fold=0).final for each in (clips, shuffled(clips)))
    assert len(honest.test) == len(control.test)
    assert len(leaked_sources(clips, honest)) == 0
    assert len(leaked_sources(clips, control)) > 15


@pytest.mark.parametrize(
    ("clips", "options", "message"),
    [
        (described([0, 1]), {}, "No class has clips from two different recordings"),
        (described([0, 1] * 30, [7] * 60), {}, "`source` column"),
        (described([0, 1] * 30), {"test_fold": 1}, "It has no folds"),
        (described([0, 1], folds=[1, 2]), {"test_fold": 3}, "no fold 3. Use 1, 2"),
        (described([0, 1] * 2, parts=["test"] * 4), {}, "leaves nothing to train on"),
        (described([0, 1, -1], folds=[1, 1, 2]), {"test_fold": 2}, "Only background"),
    ],
)
def test_what_cannot_be_split_is_named(clips, options, message):
    with pytest.raises(InvalidDataset, match=message):
        plan(clips, **options)


@pytest.mark.parametrize(
    "own",
    [{"folds": [1, 2] * 30 + [3]}, {"parts": ["train"] * 60 + ["test"]}],
    ids=["fold", "part"],
)
def test_a_test_of_one_clip_gives_way_to_cross_validation(own):
    planned = plan(described([0] * 30 + [1] * 31, **own))
    assert planned.protocol == "cross-validation"
    assert min(len(split.test) for split in planned.tested) >= 10


def test_no_other_sound_is_both_learned_and_tested_on():
    planned = plan(described([0, 1] * 5))
    shares = planned.share_out(other_sounds(8000, ["Dogs"]))
    tests = [{other.source for other in shares[split].test} for split in planned.tested]
    assert all(tests) and sum(map(len, tests)) == len(set().union(*tests))
    for split, test in zip(planned.tested, tests, strict=True):
        assert test.isdisjoint(other.source for other in shares[split].train)
    assert len(shares[planned.final].train) < len(other_sounds(8000, []))
