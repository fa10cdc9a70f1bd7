from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from earmark.errors import InvalidInput
from earmark.inference.edges import EdgeFinder
from earmark.inference.events import EventFinder
from earmark.inference.labels import Labeller
from earmark.inference.options import Options
from earmark.inference.results import FrameTable
from tests.support.scorers import RATE, respond, saying, toy

LABELS = ("Dog", "Speech, child: shouting")


def events(dog, speech=None, thresholds=None, **options):
    pairs = zip(dog, speech or [0.01] * len(dog), strict=True)
    samples = saying([None if pair[0] is None else pair for pair in pairs], "sigmoid")
    response = respond(toy(LABELS, activation="sigmoid", thresholds=thresholds), samples, **options)
    return [tuple(v for k, v in e.items() if "_db" not in k) for e in response["events"]]


def test_hysteresis_keeps_an_event_going_but_starts_none():
    dog = [0.45, 0.6, 0.45, 0.9, 0.3, 0.45]
    assert events(dog) == [(1, 4, "Dog", 0.9)]
    assert events(dog, hysteresis=0) == [(1, 2, "Dog", 0.6), (3, 4, "Dog", 0.9)]


def test_gaps_are_merged_before_short_events_are_dropped():
    dog = [0.6, None, 0.7, 0.1, 0.1, 0.8]
    assert events(dog, merge_gap=1) == [(0, 3, "Dog", 0.7), (5, 6, "Dog", 0.8)]
    assert events(dog, merge_gap=1, min_duration=3) == [(0, 3, "Dog", 0.7)]


def test_classes_overlap_and_are_listed_as_they_start():
    found = events([0.1, 0.7, 0.1, 0.1, 0.1], [0.9] * 5)
    assert found == [(0, 5, LABELS[1], 0.9), (1, 2, "Dog", 0.7)]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({}, [LABELS[1]]),
        ({"threshold": ["0.3"]}, list(LABELS)),
        ({"threshold": ["dog=0.3"]}, list(LABELS)),
        ({"threshold": [f"{LABELS[1]}:0.5", "0.3"]}, ["Dog"]),
        ({"threshold": ["0"], "label": [" DOG"]}, ["Dog"]),
    ],
)
def test_a_request_overrides_thresholds_and_filters_labels(options, found):
    assert [event[2] for event in events([0.4], [0.4], (0.6, 0.2), **options)] == found


def test_silence_is_no_event_at_any_threshold():
    assert events([None], threshold=["0"]) == []


@pytest.mark.parametrize("options", [{"label": ["dgo"]}, {"threshold": ["dgo:0.5"]}])
def test_an_unknown_label_is_refused_with_the_nearest(options):
    with pytest.raises(InvalidInput, match=r"no class 'dgo'\. The nearest are 'Dog'"):
        events([0.5], **options)


@pytest.mark.parametrize("text", ["", "dog", "dog:", "1.5", "nan", "dog:-1", "0,5"])
def test_a_bad_threshold_is_refused(text):
    with pytest.raises(ValidationError, match="from 0 to 1"):
        Options(threshold=[text])


@pytest.mark.parametrize(
    "typed", ["2026-12-31T23:59:59+05:30", "2026-12-31T23:59:59 05:30", "2026-12-31 23:59:59+0530"]
)
def test_events_carry_clock_times(typed):
    assert events([0.1, 0.6], start_time=typed)[0][4:] == (
        "2027-01-01T00:00:00.000+05:30",
        "2027-01-01T00:00:01.000+05:30",
    )


@pytest.mark.parametrize("typed", ["2026-05-01T05:30:00", "20260501", "9999-12-31T23:59:59Z"])
def test_an_ambiguous_start_time_is_refused(typed):
    with pytest.raises(ValidationError, match="zone"):
        Options(start_time=typed)


@settings(max_examples=200)
@given(
    rows=st.lists(
        st.tuples(*[st.sampled_from([0.1, 0.45, 0.6, 0.9])] * 2), min_size=1, max_size=80
    ),
    hop_tenths=st.sampled_from([3, 5, 10]),
    gap_tenths=st.sampled_from([0, 2, 5, 20]),
    cuts=st.sets(st.integers(1, 80)),
)
def test_steady_sound_gives_the_events_of_the_definition(rows, hop_tenths, gap_tenths, cuts):
    expected = []
    for index, label in enumerate(LABELS):
        on, spans = False, []
        for number, row in enumerate(rows):
            if on := row[index] >= (0.4 if on else 0.5):
                start = number * hop_tenths
                if spans and start - spans[-1][1] <= gap_tenths:
                    spans[-1][1] = start + 10
                else:
                    spans.append([start, start + 10])
        expected += [(end / 10, label, start / 10) for start, end in spans]

    tenths, flags = np.arange(len(rows)) * hop_tenths, np.ones(len(rows), bool)
    table = np.float32(rows)
    frames = FrameTable(tenths / 10, (tenths + 10) / 10, flags, table, table, table, flags, flags)
    options, edges = Options(merge_gap=gap_tenths / 10), EdgeFinder(RATE, 0)
    edges.push(np.float32(np.sin(np.arange(82 * RATE) * np.pi / 4)), last=True)
    finder = EventFinder(LABELS, Labeller(toy(LABELS).manifest, options), edges, options)
    found = []
    for low, high in pairwise(sorted({0, len(rows), *(cut for cut in cuts if cut < len(rows))})):
        found += finder.push(FrameTable(*(column[low:high] for column in frames)))[1]
    found += finder.finish()
    assert sorted((event.end, event.label, event.start) for event in found) == sorted(expected)
