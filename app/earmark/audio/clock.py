"""The time at which a recorder says that it started."""

import re
from datetime import UTC, datetime, timedelta, timezone

AUDIOMOTH = re.compile(
    r"Recorded at (?P<time>\d\d:\d\d:\d\d \d\d/\d\d/\d{4})"
    r"(?: \(UTC(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::(?P<minutes>\d\d))?)?\))? (?:by|during) "
)
GUANO = re.compile(r"^Timestamp: *(\S[^\r\n\0]*)", re.MULTILINE)


def started_at(tags: str) -> datetime | None:
    """Reads an AudioMoth comment or GUANO metadata. A time without a zone is not used."""
    try:
        if found := AUDIOMOTH.search(tags):
            offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
            zone = timezone(-offset if found["sign"] == "-" else offset) if offset else UTC
            start = datetime.strptime(found["time"], "%H:%M:%S %d/%m/%Y").replace(tzinfo=zone)
        elif found := GUANO.search(tags):
            start = datetime.fromisoformat(found[1].strip())
        else:
            return None
    except ValueError:
        return None
    # A recorder whose clock was never set starts in 1970.
    return start if start.tzinfo and 1970 < start.year < 9999 else None
