"""The places in a file where a triggered recorder left out time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, overload

SAME_PLACE_SECONDS = 0.001  # so that a time rounded to milliseconds is still at its skip


class Skip(NamedTuple):
    at: float  # seconds into the file
    seconds: float  # left out there


class Skips(Sequence[Skip]):
    """Immutable and in order. A longer one shares its lists, so adding a skip copies nothing."""

    def __init__(self) -> None:
        self._skips: list[Skip] = []
        self._totals = [0.0]  # the seconds left out by the first 0, 1, 2... skips
        self._count = 0

    @staticmethod
    def of(pairs: Iterable[tuple[float, float]]) -> "Skips":
        skips = Skips()
        for pair in pairs:
            skips = skips.followed_by(Skip(*pair))
        return skips

    def followed_by(self, skip: Skip) -> "Skips":
        longer = Skips()
        if 0 < self._count == len(self._skips):
            longer._skips, longer._totals = self._skips, self._totals
        else:
            longer._skips, longer._totals = self[:], self._totals[: self._count + 1]
        longer._skips.append(skip)
        longer._totals.append(self.total_seconds + skip.seconds)
        longer._count = self._count + 1
        return longer

    @property
    def total_seconds(self) -> float:
        return self._totals[self._count]

    def seconds_before(self, position: float, *, end: bool = False) -> float:
        """The time left out before a position. What ends at a skip comes before it."""
        search, margin = (bisect_left, -1) if end else (bisect_right, 1)
        position += margin * SAME_PLACE_SECONDS
        return self._totals[search(self._skips, position, hi=self._count, key=attrgetter("at"))]

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Skip: ...
    @overload
    def __getitem__(self, index: slice) -> list[Skip]: ...
    def __getitem__(self, index: int | slice) -> Skip | list[Skip]:
        chosen = range(self._count)[index]
        return self._skips[chosen] if isinstance(chosen, int) else [self._skips[i] for i in chosen]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == list(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"Skips.of({self[:]})"
