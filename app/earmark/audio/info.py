"""What is known about a recording as it was uploaded."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from earmark.audio.skips import Skips


@dataclass(frozen=True)
class AudioInfo:
    duration: float  # seconds
    sample_rate: int  # at the start: it can change within a recording, and so can the channels
    channels: int
    complete: bool = True  # False if the file is damaged or cut off; a warning then says where
    warnings: tuple[str, ...] = ()
    started_at: datetime | None = None  # by the recorder's clock; naive if the zone is not known
    skips: Skips = field(default_factory=Skips)
    time_expansion: int = 1  # how many times slower than life a bat recorder stored the sound

    def clock_time(self, seconds: float, *, end: bool = False) -> datetime | None:
        """What the recorder's clock showed at a position in the file.

        At a skip there are two such times. A start has the later one, and an `end` the earlier.
        """
        if not (start := self.started_at):
            return None
        seconds += self.skips.seconds_before(seconds, end=end)
        elapsed = timedelta(seconds=seconds / self.time_expansion)
        if not start.tzinfo:
            return start + elapsed
        # Added in UTC, since local time jumps when daylight saving begins or ends.
        return (start.astimezone(UTC) + elapsed).astimezone(start.tzinfo)
