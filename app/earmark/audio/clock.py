"""When a recording started, by its tags or its name, and time zones as people write them."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from earmark.audio.tags import Tag
from earmark.errors import InvalidInput

YEARS = range(1971, 2200)  # a clock that was never set starts in 1970
MAX_OFFSET = timedelta(hours=14)
ZONE = re.compile(
    r"(?:utc|gmt|z)?(?: ?(?P<sign>[-+ ]) ?(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?)?", re.I
)

# ISO 8601, and what recorders make of it: other separators, and offsets such as `+1:00`.
TIMESTAMP = re.compile(
    r"(?P<year>\d{4})\D?(?P<month>\d\d)\D?(?P<day>\d\d)\D{0,2}"
    r"(?P<hour>\d\d?)(?P<colon>\D?)(?P<minute>\d\d)"
    r"(?:(?P=colon)(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<zone>(?:Z|UTC|GMT|[-+]).*)?",
    re.I,
)
AUDIOMOTH = re.compile(
    r"Recorded at (?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:\.(?P<fraction>\d+))? "
    r"(?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{4})"
    r"(?: \((?P<zone>UTC[^)]{0,9})\)| (?:by AudioMoth|during) )"
)
NAME = re.compile(
    r"(?<!\d)(?P<year>(?:19|20|21)\d\d)(?P<dash>[-_.]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
    r"[-_ T$]?(?P<hour>\d\d)(?P<colon>[-_.:]?)(?P<minute>\d\d)(?P=colon)(?P<second>\d\d)"
    r"(?:(?:[_.](?=\d{3}(?:\d{3})?(?!\d))|(?=\d{6}[-+]))(?P<fraction>\d+))?(?!\d)"
    r"(?:[_ (]?(?P<zone>(?:UTC)?[-+](?:0\d|1[0-4]):?(?:00|30|45)|UTC(?:[-+]\d\d?)?|Z)(?![^\W_]))?"
)


def parse_zone(text: str) -> tzinfo:
    """A zone such as `Europe/Berlin`, `UTC`, `+02:00` or `UTC+2`, in any case."""
    # A plus arrives as a space in a URL's query, so a space in front is not stripped at first.
    text = text.rstrip().replace("\N{MINUS SIGN}", "-")
    if zone := _fixed_zone(text) or _fixed_zone(text.strip()):
        return zone
    if name := _zone_names().get(text.strip().lower().replace(" ", "_")):
        return ZoneInfo(name)
    raise InvalidInput(
        f"{text[:60]!r} is not a time zone. Give a name such as Europe/Berlin, or an offset of "
        "at most 14 hours such as UTC, +02:00 or UTC-5."
    )


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _fixed_zone(text: str) -> tzinfo | None:
    if not text or not (found := ZONE.fullmatch(text)):
        return None
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset) if offset <= MAX_OFFSET else None


def started_at(tags: Sequence[Tag], name: str = "") -> datetime | None:
    """The first time that has a zone, or else the first. Tags come before the file's name."""
    times = [time for time in _stated_times(tags, name) if time]
    return min(times, key=lambda time: time.tzinfo is None, default=None)


def time_expansion(tags: Sequence[Tag]) -> int:
    factors = (int(text) for text in _fields(tags, "TE") if re.fullmatch("[1-9][0-9]?", text))
    return next(factors, 1)


def _stated_times(tags: Sequence[Tag], name: str) -> Iterator[datetime | None]:
    for _, text in tags:
        yield _time(AUDIOMOTH.search(text), UTC)  # early firmware knows no other zone
    # GUANO and Wildlife Acoustics; Frontier Labs
    for text in (*_fields(tags, "Timestamp"), *_fields(tags, "RecordingStart")):
        yield _time(TIMESTAMP.fullmatch(text))
    # Broadcast Wave, under its own names and under FFmpeg's
    named = {key.lower(): text for key, text in tags}
    for date, time in (("origination_date", "origination_time"), ("date", "creation_time")):
        if date in named and time in named:
            yield _time(TIMESTAMP.fullmatch(f"{named[date]}T{named[time]}"))
    for found in NAME.finditer(name):
        yield _time(found)


def _fields(tags: Sequence[Tag], field: str) -> Iterator[str]:
    """A field's values, whether it is a tag of its own or a `Field: value` line of GUANO."""
    for key, text in tags:
        if key.lower() in (field.lower(), f"guano|{field.lower()}"):
            yield text.strip("\0 \r\n")
        elif field in text:
            for line in re.split(r"[\r\n\0]+", text):
                name, _, value = line.partition(":")
                if name.strip() == field:
                    yield value.strip()


def _time(found: re.Match[str] | None, zone: tzinfo | None = None) -> datetime | None:
    """None for a date or a zone that cannot be."""
    if not found or int(found["year"]) not in YEARS:
        return None
    if found["zone"] and not (zone := _fixed_zone(found["zone"])):
        return None
    parts = found.group("year", "month", "day", "hour", "minute", "second")
    year, month, day, hour, minute, second = (int(part or 0) for part in parts)
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    try:
        return datetime(year, month, day, hour, minute, second, microsecond, zone)
    except ValueError:
        return None
