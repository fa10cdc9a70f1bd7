"""Audacity's label tracks."""

from dataclasses import replace

from earmark.formats import export
from earmark.formats.cells import TIME
from earmark.formats.tables import Table


class Audacity(export.Table):
    """A label track has only the three columns, and no header."""


def guess_header(cells: list[str]) -> list[str]:
    """BirdNET adds a fourth column."""
    timed = len(cells) > 1 and all(TIME.fullmatch(cell) for cell in cells[:2])
    return ["start", "end", "label", "probability"] if timed else []


def without_frequencies(table: Table) -> Table:
    """A label that was drawn on a spectrogram has a second line, which starts with a backslash."""
    rows = [(number, row) for number, row in table.rows if row.get("start") != "\\"]
    return replace(table, rows=rows)
