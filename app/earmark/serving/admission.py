"""Who is let in. One client may take every slot, until another needs one."""

import math
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b

import numpy as np

from earmark.errors import EarmarkError, Overloaded, Unavailable
from earmark.inference.results import ModelId
from earmark.serving import metrics
from earmark.serving.shared import Shared, SlotRecord, SlotTable
from earmark.settings import Settings

# How far a client may fall behind before its slot can go to someone else. A stream's messages
# may well be seconds apart.
UPLOAD_PATIENCE_SECONDS = 1
STREAM_PATIENCE_SECONDS = 10

Reason = Callable[[], EarmarkError]


@dataclass(eq=False)
class Slot:
    client: str
    end: Callable[[Reason], None]  # interrupts the request, which then fails with this
    model: ModelId | None = None
    is_silent: bool = False  # a stream whose microphone seems dead
    _lag_seconds: float = 0
    stall: tuple[float, Reason] | None = None  # since when it waits, and its error if that lasts
    record: SlotRecord = field(default_factory=SlotRecord)  # shared while the slot is held

    @contextmanager
    def waiting(self, stalled: Reason | None = None) -> Iterator[None]:
        """For the client to send or to read."""
        began = time.monotonic()
        self.record.behind_since = began - self._lag_seconds
        self.stall = stalled and (began, stalled)
        try:
            yield
        finally:
            self.record.behind_since, self.stall = math.inf, None
            self._lag_seconds += time.monotonic() - began

    def progressed(self, seconds: float) -> None:
        """The client did what is worth this much waiting. Nothing can be saved up for later."""
        self._lag_seconds = max(0, self._lag_seconds - seconds)

    def lag(self, now: float) -> float:
        """Zero while it is the client that waits."""
        return max(0.0, now - float(self.record.behind_since))


class Slots:
    """A limit on how many of one kind run at once, in all the workers together."""

    def __init__(self, table: SlotTable, worker: int, kind: str, patience_seconds: float) -> None:
        self._limit, self._patience_seconds = table.limit, patience_seconds
        self._counts, self._worker = table.counts, worker
        self._records = np.ctypeslib.as_array(table.records)
        self._free = table.records_of(worker)
        self.held: dict[Slot, None] = {}  # in this worker, oldest first
        metrics.IN_FLIGHT.labels(kind).set_function(self.held.__len__)
        metrics.SLOTS.labels(kind).set(self._limit)
        self._full = (
            f"The server is at its limit of {self._limit} {kind} at once "
            f"(EARMARK_MAX_{kind.upper()})"
        )

    def take(self, slot: Slot) -> None:
        client = int.from_bytes(blake2b(slot.client.encode(), digest_size=8).digest())
        if sum(self._counts) >= self._limit:
            self._make_room(client)
        slot.record = record = self._free.pop()
        record.client, record.behind_since, record.lost_at = client, math.inf, 0
        record.taken_at = time.monotonic()
        self.held[slot] = None
        self._counts[self._worker] = len(self.held)

    def release(self, slot: Slot) -> None:
        if slot in self.held:
            del self.held[slot]
            self._counts[self._worker] = len(self.held)
            slot.record.taken_at = 0
            self._free.append(slot.record)
            slot.record = SlotRecord()

    def end_lost(self) -> None:
        """Ends the requests whose slots were taken away, by this worker or another."""
        for slot in [each for each in self.held if each.record.lost_at == each.record.taken_at]:
            is_slow = slot.lag(time.monotonic()) > self._patience_seconds
            why = "too slow" if is_slow else "over its client's share"
            self.release(slot)
            slot.end(partial(Overloaded, f"{self._full}, and this one was {why}. Try again."))

    def _make_room(self, client: int) -> None:
        """Takes a slot from the client that has the most, if it would still have as many as this
        one. A request that lags gives way to an equal too, and so to its own client's others."""
        records = self._records
        while True:
            places = np.flatnonzero(records["taken_at"] > records["lost_at"])
            if len(places) < self._limit:
                break
            held = records[places]
            _, owners, counts = np.unique(held["client"], return_inverse=True, return_counts=True)
            is_lagging = time.monotonic() - held["behind_since"] > self._patience_seconds
            excess = counts[owners] + 2 * is_lagging
            loser = np.lexsort((held["taken_at"], excess))[-1]  # the newest has the least to lose
            if excess[loser] < np.count_nonzero(held["client"] == client) + 2:
                raise Overloaded(f"{self._full}. Try again in a moment.")
            records["lost_at"][places[loser]] = held["taken_at"][loser]
        self.end_lost()


class Admission:
    """The slots, and the versions that they keep in memory. Only the event loop changes it."""

    def __init__(self, settings: Settings, shared: Shared) -> None:
        self.requests = Slots(shared.requests, shared.index, "requests", UPLOAD_PATIENCE_SECONDS)
        self.streams = Slots(shared.streams, shared.index, "streams", STREAM_PATIENCE_SECONDS)
        self._max_models, self._stall_seconds = settings.max_models, settings.stall_seconds
        streams = self.streams.held
        metrics.SILENT_STREAMS.set_function(lambda: sum(slot.is_silent for slot in streams.copy()))

    def end_lost_and_stalled(self) -> None:
        """Called several times a second, which costs less than a timer for each read and write."""
        now = time.monotonic()
        for slots in (self.requests, self.streams):
            slots.end_lost()
            for slot in slots.held:
                if slot.stall and now - slot.stall[0] > self._stall_seconds:
                    slot.end(slot.stall[1])

    def versions_in_use(self) -> set[ModelId]:
        slots = self.requests.held.copy() | self.streams.held.copy()  # any thread may ask
        return {slot.model for slot in slots if slot.model}

    def reserve(self, slot: Slot, version: ModelId, default: set[ModelId]) -> bool:
        """Whether there is room in memory for the version. Uploads may go one past the limit, so
        that streams, which need never end, cannot shut them out."""
        in_use = self.versions_in_use() | default
        limit = self._max_models + (slot in self.requests.held)
        if version in in_use or len(in_use) < limit or self._free_version(slot.client, default):
            slot.model = version
        return slot.model is not None

    def end_outdated_streams(self) -> None:
        """The default is never refused, so each promotion could leave one more version behind."""
        oldest_first = list(dict.fromkeys(slot.model for slot in self.streams.held if slot.model))
        for version in oldest_first[: -self._max_models - 1]:
            self._end_users(version)

    def no_room(self) -> Overloaded:
        return Overloaded(
            f"The server is at its limit of {self._max_models} versions in memory "
            "(EARMARK_MAX_MODELS). Try again, or use the default model."
        )

    def _free_version(self, client: str, default: set[ModelId]) -> bool:
        """Takes one from the client that alone keeps the most, if it would still have as many."""
        users = defaultdict[ModelId, set[str]](set)
        for slot in self.requests.held | self.streams.held:
            if slot.model and slot.model not in default:
                users[slot.model].add(slot.client)
        owners = {version: names.pop() for version, names in users.items() if len(names) == 1}
        counts = Counter(owners.values())
        version = max(reversed(owners), key=lambda each: counts[owners[each]], default=None)
        if version is None or counts[owners[version]] < counts[client] + 2:
            return False
        self._end_users(version)
        return True

    def _end_users(self, version: ModelId) -> None:
        for slot in self.requests.held | self.streams.held:
            if slot.model == version:
                slot.model = None
                slot.end(self.no_room)


def check_disk(needed_bytes: int, floor_bytes: int) -> None:
    """Of the folder for temporary files, where large uploads and long results wait."""
    if shutil.disk_usage(tempfile.gettempdir()).free - needed_bytes < floor_bytes:
        raise Unavailable(
            f"This recording would leave the server less than its floor of {floor_bytes:,} bytes "
            "of free disk (EARMARK_MIN_FREE_DISK_BYTES). Try again later, or send a smaller one.",
            code="disk_full",
        )
