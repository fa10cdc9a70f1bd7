"""What `listen` tells: JSON objects, each with its `type`."""

from collections.abc import Callable
from datetime import UTC, datetime

from earmark.audio.clock import parse_zone
from earmark.formats.documents import Document

Report = Document
Tell = Callable[[Report], object]  # never waits for a receiver
Warn = Callable[[str], object]

QUEUED_REPORTS = 1000  # for each receiver
FLUSH_SECONDS = 4  # that a receiver is given at the end


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def now(timezone: str | None) -> str:
    return iso(datetime.now(UTC).astimezone(parse_zone(timezone) if timezone else None))


class Drops:
    """Counts the reports that a receiver will never get."""

    def __init__(self, receiver: str, warn: Warn) -> None:
        self._receiver, self._warn = receiver, warn
        self.count = 0

    def add(self, reason: str) -> None:
        self.count += 1
        if self.count.bit_count() == 1:  # ever more rarely, to spare the log
            self._warn(f"{self._receiver} {reason}. Reports dropped so far: {self.count:,}.")

    def close(self, unsent: int) -> None:
        if total := self.count + unsent:
            self._warn(f"{self._receiver} missed reports. Dropped in all: {total:,}.")
