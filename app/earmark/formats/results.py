"""Reading the events back from what `json` and `ndjson` hold."""

from dataclasses import replace

from earmark.formats.tables import Record, Table

HEADINGS = "file", "start", "end", "label", "probability"


def is_result(table: Table) -> bool:
    signs = {"type", "probabilities"}, {"model", "events"}, {"file", "events"}
    return any(sign <= row.keys() for _, row in table.rows for sign in signs)


def as_events(table: Table) -> Table:
    """A row for each event, and an empty one for each recording, which may have none."""
    rows: list[tuple[int, Record]] = []
    for number, row in table.rows:
        events = [row] if row.get("type") == "event" else row.get("events", [])
        if not isinstance(events, list) or not all(isinstance(each, dict) for each in events):
            raise table.error(number, "its `events` are not a list of objects.")
        named = {"file": row.get("file")}
        rows += [(number, named), *((number, each | named) for each in events)]
    return replace(table, headings=HEADINGS, rows=rows)
