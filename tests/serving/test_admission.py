import math

import pytest

from earmark.errors import Overloaded
from earmark.inference.results import ModelId
from earmark.serving.admission import NO_ROOM, Admission, Slot, Slots
from earmark.serving.shared import Shared, SlotTable
from earmark.settings import Settings

DEFAULT = {ModelId("birds", 1)}


@pytest.fixture
def ended():
    return []


@pytest.fixture
def take(ended):
    def take(slots, client):
        slot = Slot(client, lambda reason: ended.append((slot, str(reason()))))
        slots.take(slot)
        return slot

    return take


def test_one_client_may_take_every_slot_and_gives_up_its_newest_down_to_its_share(take, ended):
    slots = Slots(SlotTable.of(7, 1), 0, "requests", 1000)
    greedy = [take(slots, "greedy") for _ in range(7)]
    for client in "aabb":
        take(slots, client)
    assert [slot for slot, _ in ended] == greedy[:2:-1]
    for client in ("greedy", "a", "b"):
        with pytest.raises(Overloaded):
            take(slots, client)
    assert len(slots.held) == 7


def test_workers_share_the_slots_and_one_that_ends_leaves_none_taken(take, ended):
    shared = Shared(Settings(max_requests=3), workers=2)
    here, there = (Slots(shared.requests, index, "requests", 1000) for index in range(2))
    greedy = [take(there, "greedy") for _ in range(3)]
    with pytest.raises(Overloaded):
        take(here, "greedy")
    take(here, "a")
    with pytest.raises(Overloaded):  # though the other worker has yet to notice its loss
        take(here, "a")
    there.end_lost()
    assert [slot for slot, _ in ended] == greedy[2:]
    shared.for_worker(1).forget_worker()
    take(here, "a"), take(here, "a")
    assert len(ended) == 1


def test_a_request_that_lags_gives_way_to_its_own_client_but_not_to_a_greedier(take, ended):
    slots = Slots(SlotTable.of(3, 1), 0, "requests", patience_seconds=0)
    slow, _, _ = (take(slots, client) for client in "abb")
    with slow.waiting():
        with pytest.raises(Overloaded):
            take(slots, "b")
        take(slots, "a")
    assert [(slot, "too slow" in why) for slot, why in ended] == [(slow, True)]


def test_lag_adds_up_over_waits_and_cannot_be_paid_in_advance(take, monkeypatch):
    now = [0]
    monkeypatch.setattr("earmark.serving.admission.time.monotonic", lambda: now[0])
    slot = Slot("a", print)
    slot.progressed(1000)
    for _ in range(10):
        with slot.waiting():
            now[0] += 0.5
        slot.progressed(0.1)
    assert slot.record.behind_since == math.inf
    with slot.waiting():
        assert now[0] - slot.record.behind_since == pytest.approx(4)


def test_versions_in_use_are_bounded_and_shared_between_clients(take, ended):
    admission = Admission(Settings(max_models=3), Shared(Settings()))

    def reserve(slots, client, number):
        return admission.reserve(take(slots, client), ModelId("birds", number), DEFAULT)

    streams = [reserve(admission.streams, "a", number) for number in (2, 3, 4, 2, 1)]
    assert streams == [True, True, False, True, True]
    assert [reserve(admission.requests, "a", number) for number in (5, 6)] == [True, False]
    assert not ended
    assert reserve(admission.requests, "b", 7)
    assert len(ended) == 1 and len(admission.versions_in_use()) == 4


def test_the_limit_on_versions_holds_across_workers(take, ended):
    settings = Settings(max_models=3)
    shared = Shared(settings, workers=2)
    here, there = (Admission(settings, shared.for_worker(index)) for index in range(2))

    def reserve(admission, client, number):
        slot = take(admission.streams, client)
        return admission.reserve(slot, ModelId("birds", number), DEFAULT)

    assert reserve(there, "a", 2) and reserve(there, "a", 3)
    assert reserve(here, "a", 2) and not reserve(here, "a", 4)
    assert reserve(here, "b", 4)
    there.end_lost_and_stalled()
    assert [(slot.model.version, why) for slot, why in ended] == [(3, NO_ROOM)]


def test_streams_do_not_keep_every_version_that_the_default_ever_was(take, ended):
    admission, streams = Admission(Settings(max_models=2), Shared(Settings())), []
    for number in range(1, 6):
        streams.append(take(admission.streams, "a"))
        streams[-1].model = ModelId("birds", number)
        admission.end_outdated_streams()
    assert [slot for slot, _ in ended] == streams[:2]
