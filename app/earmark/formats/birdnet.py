"""BirdNET-Analyzer's result tables, which are Raven's, Audacity's, Kaleidoscope's or plain CSV."""

import re
from dataclasses import replace

from earmark.formats.tables import Record, Table, simplify

NON_EVENTS = {"noise", "other", "background", "silence"}
NO_CALL = "nocall"  # the one row of a Raven table in which nothing was found


def is_result(table: Table) -> bool:
    headings = {*map(simplify, table.headings)}
    return "birdnet" in table.path.name.casefold() or {"commonname", "confidence"} <= headings


def with_common_names(table: Table, column: str) -> Table:
    """So that all of its formats give the same labels, and none for what is no event."""

    def mended(row: Record) -> Record:
        name = row.get(column)
        if not isinstance(name, str):
            return row
        if row.get("probability") and not table.headed:  # `Scientific name_Common name`
            name = re.split(r"_|, ", name, maxsplit=1)[-1]
        return row | {column: "background" if name.casefold() in {*NON_EVENTS, NO_CALL} else name}

    return replace(table, rows=[(number, mended(row)) for number, row in table.rows])
