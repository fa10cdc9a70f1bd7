"""Pairing the events that were given with the true ones."""

from hypothesis import given
from hypothesis import strategies as st

from earmark_trainer.evaluation.events import count_sharp, join, match

SPANS = st.lists(st.tuples(st.integers(0, 80), st.integers(1, 9))).map(
    lambda pairs: join((start / 2, (start + length) / 2) for start, length in pairs)
)


def test_events_under_a_second_apart_are_one():
    assert join([(5, 6), (0, 2), (1, 1.5), (2.9, 4)]) == [(0, 4), (5, 6)]


def test_one_long_event_finds_only_one_of_two():
    pairs = list(match([(1, 2), (4, 5), (9, 10)], [(0, 6), (7, 8)]))
    assert pairs == [((1, 2), (0, 6)), ((4, 5), None), (None, (7, 8)), ((9, 10), None)]


@given(SPANS, SPANS)
def test_every_event_stands_in_one_pair_and_pairs_overlap(truth, found):
    pairs = list(match(truth, found))
    assert [true for true, _ in pairs if true] == truth
    assert [other for _, other in pairs if other] == found
    assert all(one[0] < two[1] and two[0] < one[1] for one, two in pairs if one and two)


def test_a_sharp_event_may_end_a_fifth_of_its_length_away():
    truth = [(1, 2), (5, 15), (20, 21), (30, 31)]
    assert count_sharp(truth, [(1.1, 1.9), (4.9, 13.5), (20.3, 21), (30, 31.3)]) == 2
