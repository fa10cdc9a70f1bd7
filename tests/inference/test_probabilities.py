"""One probability for each class, which allows that the sound is none of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import Model
from earmark.model.bundle import Bundle
from earmark.model.manifest import Ontology, Unknown
from earmark.runtime.scoring import Scores
from tests.support.scorers import RATE, Echo, respond, saying, toy


class Doubting(Echo):
    """A frame's fourth sample is the log-odds that it is known."""

    def score(self, spans):
        rows = np.stack([span.samples[at : at + 4] for span in spans for at in span.starts])
        return Scores(rows[:, :3] + rows[:, 3:] - rows[:, :3].max(1, keepdims=True), rows[:, :1])


def classify(frames, **options):
    """Each frame is three classes' shares and the probability that it is known, or silence."""
    manifest = toy(unknown=Unknown(logit_weights=(1,))).manifest
    shapes = manifest.unknown.tensors(manifest.network)
    bundle = Bundle(manifest, {name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    rows = [frame and (*frame[:3], frame[3] / (1 - frame[3])) for frame in frames]
    return Model(bundle, Doubting(bundle)).classify(saying(rows), RATE, **options)


DOG, HUM = (0.1, 0.8, 0.1, 0.9), (0.01, 0.01, 0.98, 0.2)


def test_a_frame_s_classes_and_unknown_sum_to_one():
    dog, hum, silence = classify([DOG, HUM, None]).frames
    assert (dog.label, dog.probabilities["dog"], dog.unknown) == ("dog", 0.72, pytest.approx(0.1))
    assert (hum.label, hum.probabilities["rain"], hum.unknown) == (None, 0.196, pytest.approx(0.8))
    assert (silence.label, silence.probabilities, silence.unknown) == (None, {}, 1)


@pytest.mark.parametrize(("rule", "unknown"), [("mean", 0.625), ("vote", 0.75), ("max", 0.1)])
def test_unknown_is_aggregated_as_a_class_is(rule, unknown):
    result = classify([HUM, DOG, None, HUM, HUM], aggregate=rule)
    assert (result.label, result.unknown) == ("dog", pytest.approx(unknown))
    assert rule == "max" or sum(result.probabilities.values()) + unknown == pytest.approx(1)


def test_a_bark_is_the_label_however_long_the_hum():
    result = classify([HUM] * 500 + [DOG], top_k=1)
    assert (result.label, list(result.probabilities)) == ("dog", ["rain", "dog"])
    assert [(event.label, event.probability) for event in result.events] == [("dog", 0.72)]
    assert classify([HUM] * 500).label is None


def test_a_sound_that_is_surely_known_has_a_label_though_its_class_is_unsure():
    result = classify([(0.4, 0.35, 0.25, 0.9)])
    assert (result.label, result.events) == ("cat", [])


@given(
    st.lists(st.floats(0.01, 0.99), min_size=1, max_size=12), st.floats(0.01, 1), st.floats(0.01, 1)
)
def test_lowering_a_threshold_always_finds_more(known, one, other):
    def heard(threshold):
        result = classify(
            [(0.01, 0.98, 0.01, each) for each in known], threshold={"dog": threshold}
        )
        return {at for event in result.events for at in range(round(event.start), round(event.end))}

    low, high = sorted([one, other])
    assert heard(low) >= heard(high)
    assert heard(low) >= {at for at, each in enumerate(known) if 0.98 * each > low + 1e-5}


def test_where_classes_overlap_unknown_is_what_the_likeliest_lacks():
    samples = saying([(0.7, 0.6, 0.1), (0.3, 0.1, 0.1)], "sigmoid")
    frames = respond(toy(activation="sigmoid", unknown=Unknown()), samples)["frames"]
    assert [(frame["label"], frame["unknown"]) for frame in frames] == [("cat", 0.3), (None, 0.7)]
    imported = respond(toy(activation="sigmoid"), samples)
    assert (imported["unknown"], imported["frames"][1]["label"]) == (None, "cat")


def test_a_frame_that_makes_an_event_has_a_label():
    result = classify([(0.5, 0.4, 0.1, 0.5)], threshold={"dog": 0.15})
    assert (result.label, [event.label for event in result.events]) == ("dog", ["dog"])


CLASSES = "Animal", "Dog", "Bark", "Cat", "Silence"
FAMILY = Ontology(children=((1, 3), (2,), (), (), ()), ambient=(4,))
BARK, FAINT, QUIET = (0.95, 0.9, 0.7, 0.1, 0.1), (0.6, 0.2, 0.1, 0.1, 0.1), (0.1,) * 4 + (0.99,)


def heard(rows, **options):
    bundle = toy(CLASSES, activation="sigmoid", ontology=FAMILY)
    response = respond(bundle, saying(rows, "sigmoid"), **options)
    return response["label"], [event["label"] for event in response["events"]]


def test_the_label_is_the_most_specific_class_that_is_clearly_heard():
    assert heard([QUIET, BARK]) == ("Bark", ["Bark"])
    assert heard([(0.95, 0.9, 0.2, 0.1, 0.1)]) == ("Dog", ["Dog"])
    assert heard([FAINT]) == ("Animal", ["Animal"])
    assert heard([QUIET]) == ("Silence", [])


def test_an_event_is_not_repeated_under_its_parents():
    assert heard([FAINT, BARK, FAINT])[1] == ["Bark"]
    assert heard([BARK, *[FAINT] * 5])[1] == ["Bark", "Animal"]


@pytest.mark.parametrize(
    ("options", "events"),
    [
        ({"label": ["dog"]}, ["Bark"]),
        ({"label": ["Animal"]}, ["Bark", "Cat"]),
        ({"exclude": ["Dog"]}, ["Cat"]),
        ({"label": ["Animal"], "exclude": ["Cat"]}, ["Bark"]),
        ({"label": ["Silence"]}, ["Silence"]),
    ],
)
def test_label_and_exclude_take_a_class_with_its_children(options, events):
    assert heard([BARK, QUIET, (0.9, 0.1, 0.1, 0.8, 0.1)], **options)[1] == events


@pytest.mark.parametrize("children", [((1,), (0,)), ((0,), ()), ((2,), ())])
def test_an_ontology_has_no_cycle_and_no_stranger(children):
    with pytest.raises(ValueError, match=r"cycle|own classes"):
        Ontology(children=children)
