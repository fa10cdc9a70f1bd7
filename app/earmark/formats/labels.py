"""What a table says about recordings, whichever tool wrote it."""

from pathlib import Path
from typing import NamedTuple


class LabelledEvent(NamedTuple):
    start: float  # seconds from the start of its recording
    end: float
    label: str
    probability: float | None = None  # where a model found it


class Row(NamedTuple):
    """A row has labels for its whole recording, or events in it. Either may be an empty tuple,
    which says that there are none. A row with neither has not been labelled."""

    number: int
    file: str  # as written, or empty
    labels: tuple[str, ...] | None = None
    events: tuple[LabelledEvent, ...] | None = None
    source: str = ""
    fold: str = ""
    split: str = ""

    def shifted(self, seconds: float) -> "Row":
        """With its events so much earlier."""

        def earlier(time: float) -> float:
            return max(round(time - seconds, 6), 0.0)

        events = self.events and tuple(
            event._replace(start=earlier(event.start), end=earlier(event.end))
            for event in self.events
        )
        return self._replace(events=events)


Recordings = dict[Path, list[Row]]
