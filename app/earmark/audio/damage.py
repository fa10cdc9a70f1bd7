"""Keeps count of what a recording has lost, and words it for the caller."""

LISTED_PLACES = 5
SAME_PLACE_SECONDS = 0.5


class Damage:
    def __init__(self) -> None:
        self.cut_off = False
        self._places: list[tuple[float, float]] = []
        self._count = 0
        self._last_end = 0.0

    def silenced(self, start_seconds: float, end_seconds: float) -> None:
        if self._count and start_seconds - self._last_end < SAME_PLACE_SECONDS:
            if self._count <= LISTED_PLACES:
                self._places[-1] = (self._places[-1][0], end_seconds)
        else:
            self._count += 1
            if self._count <= LISTED_PLACES:
                self._places.append((start_seconds, end_seconds))
        self._last_end = end_seconds

    def warnings(self, duration: float) -> tuple[str, ...]:
        found = []
        if self._count:
            places = ", ".join(f"{start:.2f} to {end:.2f} s" for start, end in self._places)
            if (more := self._count - LISTED_PLACES) > 0:
                places += f" and {more:,} more"
            found.append(f"Damaged or missing audio was replaced by silence: {places}.")
        if self.cut_off:
            found.append(f"The file is cut off or damaged. Only {duration:.2f} s could be read.")
        return tuple(found)
