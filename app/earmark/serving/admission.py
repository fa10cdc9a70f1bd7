"""Who is let in. One client may take every slot, until another needs one."""

import math
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache, partial
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from earmark.errors import EarmarkError, Overloaded, Unavailable
from earmark.inference.results import ModelId
from earmark.serving import metrics
from earmark.serving.shared import Shared, SlotRecord, SlotTable
from earmark.settings import Settings

# How far a client may fall behind before its slot can go to someone else. A stream's messages
# may well be seconds apart.
UPLOAD_PATIENCE_SECONDS = 1
STREAM_PATIENCE_SECONDS = 10

NO_ROOM = (
    "The server is at its limit of versions in memory (EARMARK_MAX_MODELS). Try again, or use the "
    "default model."
)

Reason = Callable[[], EarmarkError]


class Loss(IntEnum):
    OVER_SHARE, TOO_SLOW, VERSION_DROPPED = range(3)


@lru_cache(maxsize=1024)
def _hash(name: str | ModelId) -> int:
    """Unlike Python's own, it is the same in every process."""
    return int.from_bytes(blake2b(ascii(name).encode(), digest_size=8).digest())


@dataclass(eq=False)
class Slot:
    client: str
    end: Callable[[Reason], None]  # interrupts the request, which then fails with this
    _model: ModelId | None = None
    is_silent: bool = False  # a stream whose microphone seems dead
    _lag_seconds: float = 0
    stall: tuple[float, Reason] | None = None  # since when it waits, and its error if that lasts
    record: SlotRecord = field(default_factory=SlotRecord)  # shared while the slot is held

    @property
    def model(self) -> ModelId | None:
        return self._model

    @model.setter
    def model(self, version: ModelId) -> None:
        self._model, self.record.version = version, _hash(version)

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
        self._losses = {
            Loss.OVER_SHARE: f"{self._full}, and this one was over its client's share. Try again.",
            Loss.TOO_SLOW: f"{self._full}, and this one was too slow. Try again.",
            Loss.VERSION_DROPPED: NO_ROOM,
        }

    def take(self, slot: Slot) -> None:
        client = _hash(slot.client)
        if sum(self._counts) >= self._limit:
            self._make_room(client)
        slot.record = record = self._free.pop()
        record.client, record.version, record.behind_since, record.lost_at = client, 0, math.inf, 0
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

    def versions(self) -> list[tuple[int, int]]:
        """The hashes of a version and its client, for each slot in any worker, oldest first."""
        _, held = self._held_anywhere()
        pairs = held[["version", "client"]][np.argsort(held["taken_at"])].tolist()
        return [(version, client) for version, client in pairs if version]

    def take_away_version(self, version: int) -> None:
        places, held = self._held_anywhere()
        for index in np.flatnonzero(held["version"] == version):
            self._take_away(places[index], held[index], Loss.VERSION_DROPPED)
        self.end_lost()

    def end_lost(self) -> None:
        """Ends the requests whose slots were taken away, by this worker or another."""
        for slot in [each for each in self.held if each.record.lost_at == each.record.taken_at]:
            slot.end(partial(Overloaded, self._losses[slot.record.loss]))
            self.release(slot)

    def _held_anywhere(self) -> tuple[NDArray[np.intp], NDArray[np.void]]:
        """Where their records are, and a copy of them."""
        places = np.flatnonzero(self._records["taken_at"] > self._records["lost_at"])
        return places, self._records[places]

    def _take_away(self, place: int, seen: np.void, loss: Loss) -> None:
        """If the record has gone to another request since it was seen, this has no effect."""
        self._records["loss"][place], self._records["lost_at"][place] = loss, seen["taken_at"]

    def _make_room(self, client: int) -> None:
        """Takes a slot from the client that has the most, if it would still have as many as this
        one. A request that lags gives way to an equal too, and so to its own client's others."""
        places, held = self._held_anywhere()
        while len(held) >= self._limit:
            _, owners, counts = np.unique(held["client"], return_inverse=True, return_counts=True)
            is_lagging = time.monotonic() - held["behind_since"] > self._patience_seconds
            excess = counts[owners] + 2 * is_lagging
            loser = np.lexsort((held["taken_at"], excess))[-1]  # the newest has the least to lose
            if excess[loser] < np.count_nonzero(held["client"] == client) + 2:
                raise Overloaded(f"{self._full}. Try again in a moment.")
            loss = Loss.TOO_SLOW if is_lagging[loser] else Loss.OVER_SHARE
            self._take_away(places[loser], held[loser], loss)
            places, held = self._held_anywhere()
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
        """In this worker."""
        slots = self.requests.held.copy() | self.streams.held.copy()  # any thread may ask
        return {slot.model for slot in slots if slot.model}

    def reserve(self, slot: Slot, version: ModelId, default: set[ModelId]) -> bool:
        """Whether there is room in memory for the version. Uploads may go one past the limit, so
        that streams, which need never end, cannot shut them out."""
        limit = self._max_models + (slot in self.requests.held)
        if version in self.versions_in_use() | default or self._make_room(
            _hash(slot.client), _hash(version), set(map(_hash, default)), limit
        ):
            slot.model = version
        return slot.model is not None

    def end_outdated_streams(self) -> None:
        """The default is never refused, so each promotion could leave one more version behind."""
        oldest_first = list(dict.fromkeys(slot.model for slot in self.streams.held if slot.model))
        for version in oldest_first[: -self._max_models - 1]:
            self._end_users(_hash(version))

    def _make_room(self, client: int, wanted: int, default: set[int], limit: int) -> bool:
        """At the limit, takes a version from the client that alone keeps the most, if it would
        still have as many as this one."""
        users = defaultdict[int, set[int]](set)
        for version, user in self.requests.versions() + self.streams.versions():
            if version not in default:
                users[version].add(user)
        if wanted in users or len(users) + len(default) < limit:
            return True
        owners = {version: names.pop() for version, names in users.items() if len(names) == 1}
        counts = Counter(owners.values())
        loser = max(reversed(owners), key=lambda each: counts[owners[each]], default=None)
        if loser is None or counts[owners[loser]] < counts[client] + 2:
            return False
        self._end_users(loser)
        return True

    def _end_users(self, version: int) -> None:
        self.requests.take_away_version(version)
        self.streams.take_away_version(version)


def check_disk(needed_bytes: int, floor_bytes: int) -> None:
    """Of the folder for temporary files, where large uploads and long results wait."""
    if shutil.disk_usage(tempfile.gettempdir()).free - needed_bytes < floor_bytes:
        raise Unavailable(
            f"This recording would leave the server less than its floor of {floor_bytes:,} bytes "
            "of free disk (EARMARK_MIN_FREE_DISK_BYTES). Try again later, or send a smaller one.",
            code="disk_full",
        )
