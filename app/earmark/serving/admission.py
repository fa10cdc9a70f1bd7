"""Who is let in. One client may take every slot, until another needs one."""

import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from earmark.errors import EarmarkError, Overloaded, Unavailable
from earmark.inference.results import ModelId
from earmark.serving import metrics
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
    waiting_since: float | None = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For the client to send or to read."""
        self.waiting_since = began = time.monotonic()
        try:
            yield
        finally:
            self.waiting_since = None
            self._lag_seconds += time.monotonic() - began

    def progressed(self, seconds: float) -> None:
        """The client did what is worth this much waiting. Nothing can be saved up for later."""
        self._lag_seconds = max(0, self._lag_seconds - seconds)

    def lag(self, now: float) -> float:
        """Zero while it is the client that waits."""
        return 0 if self.waiting_since is None else self._lag_seconds + now - self.waiting_since


class Slots:
    """A limit on how many of one kind run at once."""

    def __init__(self, limit: int, kind: str, patience_seconds: float) -> None:
        self._limit, self._patience_seconds = limit, patience_seconds
        self.held: dict[Slot, None] = {}  # oldest first
        self._gauge = metrics.IN_FLIGHT.labels(kind)
        metrics.SLOTS.labels(kind).set(limit)
        self._full = (
            f"The server is at its limit of {limit} {kind} at once (EARMARK_MAX_{kind.upper()})"
        )

    def take(self, slot: Slot) -> None:
        if len(self.held) >= self._limit:
            self._make_room(slot.client)
        self.held[slot] = None
        self._gauge.set(len(self.held))

    def release(self, slot: Slot) -> None:
        self.held.pop(slot, None)
        self._gauge.set(len(self.held))

    def _make_room(self, client: str) -> None:
        """Takes a slot from the client that has the most, if it would still have as many as this
        one. A request that lags gives way to an equal too, and so to its own client's others."""
        counts, now = Counter([slot.client for slot in self.held]), time.monotonic()
        waiting = [slot for slot in self.held if slot.waiting_since is not None]
        lagging = {slot for slot in waiting if slot.lag(now) > self._patience_seconds}
        newest = {slot.client: slot for slot in self.held}  # it has the least to lose
        excess = {slot: counts[slot.client] for slot in newest.values()}
        excess |= {slot: counts[slot.client] + 2 for slot in lagging}
        if excess[loser := max(excess, key=excess.__getitem__)] < counts[client] + 2:
            raise Overloaded(f"{self._full}. Try again in a moment.")
        self.release(loser)
        why = "too slow" if loser in lagging else "over its client's share"
        loser.end(partial(Overloaded, f"{self._full}, and this one was {why}. Try again."))


class Admission:
    """The slots, and the versions that they keep in memory. Only the event loop changes it."""

    def __init__(self, settings: Settings) -> None:
        self.requests = Slots(settings.max_requests, "requests", UPLOAD_PATIENCE_SECONDS)
        self.streams = Slots(settings.max_streams, "streams", STREAM_PATIENCE_SECONDS)
        self._max_models = settings.max_models
        streams = self.streams.held
        metrics.SILENT_STREAMS.set_function(lambda: sum(slot.is_silent for slot in streams.copy()))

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
