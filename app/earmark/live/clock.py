"""When each sample of a live source was heard, worked out from when the audio arrives."""

import time
from collections import deque
from datetime import UTC, datetime, timedelta, tzinfo

WINDOW_SECONDS = 10
PAUSE_SECONDS = 1  # audio may have been lost in a longer wait
KEPT_WINDOWS = 8640  # a day
MAX_DRIFT = 0.001  # of a sound card's clock against the machine's; real ones stay under a tenth


class Clock:
    """Positions are seconds of audio. Audio can arrive late but never early, so the block that
    came soonest for its position tells the time. Deciding that again for every window follows a
    source that drifts or loses audio.

    A source may begin with up to `backlog_seconds` of the past. What comes faster still is a
    recording, whose times run on from its start.
    """

    def __init__(self, backlog_seconds: float, zone: tzinfo | None, start: datetime | None) -> None:
        self._backlog_seconds, self._zone, self._start = backlog_seconds, zone, start
        self._windows = deque[tuple[float, float]](maxlen=KEPT_WINDOWS)  # position, offset
        self._first_arrival = self._window_arrival = self._last_arrival = self._earliest = 0.0

    def add(self, start: float, end: float, arrival: float) -> float:
        """Takes a block's positions, and when it came by `time.monotonic`. Returns when its end
        was heard, which for a recording lies in the future."""
        offset = arrival - end
        if not self._windows:
            self._first_arrival, self._earliest = arrival, offset - self._backlog_seconds
        offset = max(offset, self._earliest - MAX_DRIFT * (arrival - self._first_arrival))
        if (
            not self._windows
            or arrival - self._last_arrival > PAUSE_SECONDS
            or arrival - self._window_arrival > WINDOW_SECONDS
        ):
            self._windows.append((start, offset))
            self._window_arrival = arrival
        elif offset < self._windows[-1][1]:
            self._windows[-1] = self._windows[-1][0], offset
        self._last_arrival = arrival
        return end + self._windows[-1][1]

    def time(self, position: float) -> datetime:
        if self._start:
            return (self._start + timedelta(seconds=position)).astimezone(
                self._zone or self._start.tzinfo
            )
        windows = self._windows.copy()  # another thread may add to them
        offsets = (offset for start, offset in reversed(windows) if start <= position)
        timestamp = time.time() - time.monotonic() + position + next(offsets, windows[0][1])
        return datetime.fromtimestamp(timestamp, UTC).astimezone(self._zone)
