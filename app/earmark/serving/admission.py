"""What the server checks before it takes on more work."""

import shutil
import tempfile

from earmark.errors import Overloaded, Unavailable
from earmark.serving import metrics


class Slots:
    """A limit on how many of one kind run at once. Only the event loop's thread uses it."""

    def __init__(self, limit: int, kind: str) -> None:
        self._limit, self._kind, self._taken = limit, kind, 0
        self._gauge = metrics.IN_FLIGHT.labels(kind)

    def __enter__(self) -> None:
        if self._taken >= self._limit:
            raise Overloaded(
                f"The server is at its limit of {self._limit} {self._kind} at once "
                f"(EARMARK_MAX_{self._kind.upper()}). Try again in a moment."
            )
        self._taken += 1
        self._gauge.set(self._taken)

    def __exit__(self, *_: object) -> None:
        self._taken -= 1
        self._gauge.set(self._taken)


def check_disk(needed_bytes: int, floor_bytes: int) -> None:
    """Of the folder for temporary files, where large uploads and long results wait."""
    if shutil.disk_usage(tempfile.gettempdir()).free - needed_bytes < floor_bytes:
        raise Unavailable(
            f"This recording would leave the server less than its floor of {floor_bytes:,} bytes "
            "of free disk (EARMARK_MIN_FREE_DISK_BYTES). Try again later, or send a smaller one.",
            code="disk_full",
        )
