"""What a server's workers know of each other, kept in shared memory.

Each worker writes to its own records and reads everyone's. There is no lock, so a worker that is
killed or stopped holds up no other.
"""

import ctypes
import math
from copy import copy
from dataclasses import dataclass
from multiprocessing.sharedctypes import RawArray
from typing import Any, Self

from earmark.errors import Unavailable
from earmark.settings import Settings

MOST_SLOTS = 65536  # of one kind, whatever the setting: each has a record in every worker


class WorkerRecord(ctypes.Structure):
    """Times are on the monotonic clock, which is the same in every process."""

    _fields_ = (
        ("ticked_at", ctypes.c_double),  # when its event loop last ran; zero before it serves
        ("followed_at", ctypes.c_double),  # it answers as the registry stood at this time
        ("lacks_default", ctypes.c_bool),  # it has tried to load the default model, and failed
        ("worked_at", ctypes.c_double),  # when its last task ended
        ("threads", ctypes.c_int64),  # that are running a task
        ("connections", ctypes.c_int64),  # that are open
        ("sent", ctypes.c_int64),  # connections, as the supervisor counts them
        ("received", ctypes.c_int64),
    )


class SlotRecord(ctypes.Structure):
    """It is held while `taken_at` is after `lost_at`."""

    _fields_ = (
        ("client", ctypes.c_uint64),  # a hash of its name
        ("version", ctypes.c_uint64),  # a hash too; zero until it has one
        ("taken_at", ctypes.c_double),
        ("lost_at", ctypes.c_double),  # any worker takes the slot away by copying `taken_at` here
        ("loss", ctypes.c_int64),  # why it was taken away
        ("behind_since", ctypes.c_double),  # infinite while it is the client that waits
    )


@dataclass
class SlotTable:
    """Any one worker may come to hold every slot, so each has a record for all of them."""

    limit: int
    counts: "ctypes.Array[ctypes.c_int64]"  # of the records that each worker uses
    records: "ctypes.Array[SlotRecord]"

    @classmethod
    def of(cls, limit: int, workers: int) -> Self:
        limit = min(limit, MOST_SLOTS)
        counts = _array(ctypes.c_int64, workers, workers)
        return cls(limit, counts, _array(SlotRecord, workers * limit, workers))

    def records_of(self, worker: int) -> list[SlotRecord]:
        return self.records[worker * self.limit : (worker + 1) * self.limit]


class Shared:
    def __init__(self, settings: Settings, workers: int = 1) -> None:
        self.index = 0  # of the worker that has this copy
        self.workers: ctypes.Array[WorkerRecord] = _array(WorkerRecord, workers, workers)
        self.requests = SlotTable.of(settings.max_requests, workers)
        self.streams = SlotTable.of(settings.max_streams, workers)

    @property
    def own(self) -> WorkerRecord:
        record: WorkerRecord = self.workers[self.index]
        return record

    def for_worker(self, index: int) -> Self:
        shared = copy(self)
        shared.index = index
        return shared

    def share_of(self, total: int) -> int:
        """It is rounded up, so that nothing is left unused."""
        return math.ceil(total / len(self.workers))

    def forget_worker(self) -> None:
        """Frees what this copy's worker held when it ended."""
        self.workers[self.index] = WorkerRecord()
        for table in (self.requests, self.streams):
            for record in table.records_of(self.index):
                record.taken_at = 0
            table.counts[self.index] = 0


def _array(kind: Any, length: int, workers: int) -> "ctypes.Array[Any]":
    try:
        array: ctypes.Array[Any] = RawArray(kind, length) if workers > 1 else (kind * length)()
    except OSError as error:
        raise Unavailable(
            f"The workers cannot share memory: {error.strerror}. Make /dev/shm writable, or pass "
            "--workers 1."
        ) from error
    return array
