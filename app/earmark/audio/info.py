"""What is known about a recording as it was uploaded."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class AudioInfo:
    duration: float  # seconds
    sample_rate: int  # at the start: it can change within a recording, and so can the channels
    channels: int
    complete: bool = True  # False if the file is damaged or cut off; a warning then says where
    warnings: tuple[str, ...] = ()
    started_at: datetime | None = None  # by the recorder's clock, with its zone
