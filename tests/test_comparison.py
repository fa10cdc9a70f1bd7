"""What promotion refuses and what it lets through, on versions whose mistakes are chosen."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import comparison
from earmark.errors import PromotionRefused
from earmark.runtime.onnx.foreign import seal_graph
from tests.support.graphs import imported
from tests.support.registries import open_registry
from tests.support.tones import TONES, tone_bundle, tone_clips

SWAPPED = "bacdefgh"
OLD, NEW = range(80), range(80, 160)
FOUR_CLASSES = "aabbccdd"  # of two tones each, so that a version can miss a part of a class
MISSES_A_TONE = "abbbccdd"


@pytest.fixture
def promote(embedded):
    with open_registry() as registry:

        def promote(current, candidate, **options):
            for bundle, clips in (current, candidate):
                registry.publish("tones", bundle, clips=clips)
            return registry.promote("tones", 2, **options).comparison

        promote.registry = registry
        yield promote


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 6)), min_size=1, max_size=30)
)
def test_the_p_value_is_that_of_trying_every_swap_of_sources(rows):
    first, second, sources = map(np.array, zip(*rows, strict=True))
    totals = [int(first[sources == s].sum() - second[sources == s].sum()) for s in set(sources)]
    sums = np.array(list(product((-1, 1), repeat=len(totals)))) @ totals
    expected = np.mean(abs(sums) >= abs(sum(totals)))
    assert comparison.paired_p_value(first, second, sources) == pytest.approx(expected)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
@pytest.mark.parametrize("held_out", [True, False])
def test_two_swapped_folders_are_refused(promote, held_out, activation):
    learned = () if held_out else OLD
    current = tone_bundle(TONES, learned, activation), tone_clips(OLD, held_out=held_out)
    candidate = tone_bundle(SWAPPED, learned, activation), tone_clips(OLD, SWAPPED, held_out)
    with pytest.raises(PromotionRefused, match=r"75\.0% against 100\.0%.*swap 'a' and 'b'"):
        promote(current, candidate)
    forced = promote.registry.promote("tones", 2, force=True)
    assert forced.comparison.worse and forced == promote.registry.history("tones")[-1]


def test_a_swap_is_refused_though_only_the_candidate_has_clips(promote):
    with pytest.raises(PromotionRefused, match="swap 'a' and 'b'"):
        promote((tone_bundle(), None), (tone_bundle(SWAPPED), tone_clips(range(24), SWAPPED)))


def test_a_gross_loss_is_refused_though_all_clips_are_of_one_recording(promote):
    current = tone_bundle(), tone_clips(OLD, source=lambda digest: 0)
    with pytest.raises(PromotionRefused):
        promote(current, (tone_bundle("aaaaefgh"), None))


def test_one_lost_class_among_many_is_refused_even_on_training_clips(promote):
    current = tone_bundle(learned=OLD), tone_clips(OLD, held_out=False)
    with pytest.raises(PromotionRefused, match=r"87\.5%.*no longer hears 'a'"):
        promote(current, (tone_bundle("bbcdefgh", learned=OLD), None))


def test_an_undertrained_version_is_refused_on_its_own_clips(promote):
    with pytest.raises(PromotionRefused, match="on 80 clips of version 2"):
        promote((tone_bundle(), None), (tone_bundle("aaaaaaaa"), tone_clips(NEW)))


def four_classes(calls, **options):
    return tone_bundle(calls, labels="abcd", **options)


def test_a_modest_loss_on_held_out_clips_is_refused(promote):
    current = four_classes(FOUR_CLASSES), tone_clips(OLD, FOUR_CLASSES)
    with pytest.raises(PromotionRefused, match=r"87\.5% against 100\.0%"):
        promote(current, (four_classes(MISSES_A_TONE), None))


@pytest.mark.parametrize(
    "clips",
    [
        tone_clips(range(32), FOUR_CLASSES),
        tone_clips(OLD, FOUR_CLASSES, source=lambda digest: digest % 16),
        tone_clips(OLD, FOUR_CLASSES, held_out=False),
    ],
    ids=["few clips", "few sources", "trained on"],
)
def test_the_same_loss_passes_where_it_may_be_chance_or_flattery(promote, clips):
    found = promote(
        (four_classes(FOUR_CLASSES), clips), (four_classes(MISSES_A_TONE, learned=OLD), None)
    )
    assert [(score.candidate, score.worse) for score in found.scores] == [(0.875, False)]


def test_a_loss_within_the_margin_passes(embedded, monkeypatch, request):
    monkeypatch.setenv("EARMARK_PROMOTION_MARGIN", "0.125")
    current = four_classes(FOUR_CLASSES), tone_clips(OLD, FOUR_CLASSES)
    found = request.getfixturevalue("promote")(current, (four_classes(MISSES_A_TONE), None))
    assert found.scores[0].p_value < 0.01


def test_held_out_clips_that_the_current_version_learned_are_no_fair_test(promote):
    current = four_classes(FOUR_CLASSES, learned=OLD, accuracy=0.75), None
    found = promote(current, (four_classes("abbcccdd"), tone_clips(OLD, FOUR_CLASSES)))
    [score] = found.scores
    assert (score.trained_on, score.current, score.candidate) == (True, 1, 0.75)


def test_a_new_class_does_not_hide_a_loss_on_the_old_ones(promote):
    labels = "aabbeeee"
    candidate = tone_bundle("abbbeeee", labels="abe"), tone_clips(NEW, labels)
    with pytest.raises(PromotionRefused, match="on 40 clips"):
        promote((tone_bundle("aabbaaaa", labels="ab"), None), candidate)


def test_false_alarms_on_background_are_mistakes(promote):
    quiet = "abcd    "
    current = four_classes(quiet, activation="sigmoid"), tone_clips(OLD, quiet)
    with pytest.raises(PromotionRefused, match=r"50\.0% against 100\.0%"):
        promote(current, (four_classes("abcdabcd", activation="sigmoid"), None))


def test_a_sound_retraining_passes_on_both_sets(promote):
    found = promote((tone_bundle(), tone_clips(OLD)), (tone_bundle(learned=OLD), tone_clips(NEW)))
    assert [(s.clips_of, s.clips, s.candidate) for s in found.scores] == [(1, 80, 1), (2, 80, 1)]


def test_a_slow_network_is_compared_on_fewer_clips(promote, monkeypatch):
    monkeypatch.setattr(comparison, "SECONDS_FOR_EACH_SET", 0)
    assert promote((tone_bundle(), tone_clips(OLD)), (tone_bundle(), None)).scores[0].clips == 1


def test_lost_clips_are_not_a_pass_but_force_overrides_them(promote, embedded):
    registry = promote.registry
    first = registry.publish("tones", tone_bundle(), clips=tone_clips(OLD))
    registry.publish("tones", tone_bundle())
    (embedded / "bundles" / first.clips.file).unlink()
    with pytest.raises(PromotionRefused, match=r"not compared.*No such file"):
        registry.promote("tones", 2)
    assert not registry.promote("tones", 2, force=True).comparison.compared


def test_a_candidate_is_compared_again_if_the_alias_moves_meanwhile(promote):
    registry = promote.registry
    for calls in ("aaaaaaaa", SWAPPED, TONES):
        registry.publish("tones", tone_bundle(calls), clips=tone_clips(OLD))
    with pytest.raises(PromotionRefused, match="worse than tones:3"):
        registry.promote("tones", 2, check=lambda _: registry.promote("tones", 3))


def test_a_base_with_no_classes_can_be_replaced(promote, tmp_path):
    whole = imported(tmp_path)
    network = whole.manifest.network.model_copy(update={"scores": None})
    manifest = whole.manifest.model_copy(update={"network": network, "labels": ()})
    base, quiet = seal_graph(manifest, whole.tensors), "abcd    "
    found = promote((base, None), (four_classes(quiet), tone_clips(OLD, quiet)))
    assert "not compared" in found.summary
