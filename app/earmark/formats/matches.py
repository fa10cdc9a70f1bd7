"""What `search` found: places with a similarity, and no class."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

from earmark.formats.documents import Document
from earmark.formats.export import as_text
from earmark.formats.raven import Raven
from earmark.formats.tables import Table, simplify
from earmark.inference.options import Options

COLUMNS = "file", "start", "end", "similarity"


def separated(matches: Sequence[Document], separator: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(COLUMNS)
    for match in matches:
        writer.writerow([as_text(match["file"]), *(f"{match[key]:.6f}" for key in COLUMNS[1:])])
    return text.getvalue().encode()


class _Selections(Raven):
    def _header(self) -> Sequence[str]:
        return ["Similarity" if name == "Probability" else name for name in super()._header()]


def selections(matches: Sequence[Document]) -> Iterator[bytes]:
    """Each match also has its recording's `audio`. Raven takes them recording by recording."""
    recordings: dict[str, list[Document]] = {}
    for match in sorted(matches, key=lambda match: (match["file"], match["start"])):
        event = match | {"label": "", "probability": match["similarity"]}
        recordings.setdefault(match["file"], []).append(event)
    table = _Selections(Options())
    for events in recordings.values():
        table.add("event", events)
        table.add("summary", events[:1])
        yield from table.rest()


def are_in(table: Table) -> bool:
    return "similarity" in map(simplify, table.headings)


def labelled(table: Table, label: str) -> Table:
    """Rows that were given a label by hand keep it."""
    column = table.column(["label", "annotation"]) or "label"
    rows = [(number, row | {column: row.get(column) or label}) for number, row in table.rows]
    return replace(table, headings=[*dict.fromkeys([*table.headings, column])], rows=rows)
