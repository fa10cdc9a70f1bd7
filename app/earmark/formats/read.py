"""Reading labels and events from a table, whichever tool wrote it."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from earmark.audio.folders import JSON, WORKBOOKS
from earmark.errors import InvalidDataset
from earmark.formats import (
    audacity,
    birdnet,
    csv,
    dcase,
    label_studio,
    matches,
    raven,
    results,
    tables,
)
from earmark.formats.cells import AUDIO_NAME
from earmark.formats.finder import Finder
from earmark.formats.labels import Recordings, Row
from earmark.formats.tables import NoRows, NotLabels, Table, simplify


def read_labels(
    path: Path, finder: Finder | None = None, match_label: str | None = None
) -> tuple[Table, Recordings] | None:
    """The table in a file, and its rows by the recording that they are about.

    None if the file is not about recordings. Raises NotLabels if it is but has no labels to give,
    and InvalidDataset if its labels are faulty. What `search` found has no label but `match_label`.
    """
    finder = finder or Finder.around(path)
    if path.suffix.lower() in WORKBOOKS:
        raise NotLabels(path, "Workbooks are not read. If it holds labels, save it as CSV.")
    if path.suffix.lower() == ".parquet":
        table: Table | None = tables.from_parquet(path)
    else:
        table = _from_text(path, finder)
    if table is None:
        return None
    if label_studio.is_export(table):
        table = label_studio.as_labels(table, finder)
    if match_label and matches.are_in(table):
        table = matches.labelled(table, match_label)
    columns = csv.columns_of(table)
    is_raven = raven.is_selection_table(table)
    if is_raven and (label := raven.label_column(table)):
        columns["label"] = label
    if "label" in columns and birdnet.is_result(table):
        table = birdnet.with_common_names(table, columns["label"])
    if "file" in columns:
        table = _with_whole_paths(table, columns["file"])
    elif "start" not in columns:
        return None

    recordings = _recordings(table, columns, finder)
    if is_raven and "file" in columns and table.rows:
        recordings = raven.in_own_recordings(table, recordings, finder)
    # The rows are not needed again, and a dataset may have thousands of tables.
    return replace(table, rows=()), recordings


def _from_text(path: Path, finder: Finder) -> Table | None:
    text = tables.read_text(path)
    if not text.strip():  # as Audacity saves a track with no labels
        empty = path.suffix.lower() not in JSON and finder.named_after(path)
        return Table(path, ["start", "end"], []) if empty else None

    def names_recordings() -> bool:
        cells = re.split(r'[\t,;|"\r\n/\\]', text[: tables.HEADER_WITHIN_CHARACTERS])
        return any(AUDIO_NAME.fullmatch(cell) or finder.named(cell.strip()) for cell in cells)

    if path.suffix.lower() in JSON:
        try:
            table = _from_json(path, text)
        except InvalidDataset:
            if names_recordings():
                raise
            return None
    else:
        table = _from_separated(path, text)
    # One recording's own notes are not a table of recordings.
    if table is None and names_recordings() and not finder.named(path.stem):
        raise NotLabels(
            path,
            "It has no header that names a column of files and one of labels. "
            "If it holds labels, call those columns `file` and `label`.",
        )
    return table


def _from_json(path: Path, text: str) -> Table | None:
    table = tables.from_json(path, text)
    if results.is_result(table):
        return results.as_events(table)
    notes = path.suffix.lower() == ".json" and table.counted_in == "line" and len(table.rows) == 1
    listing = not notes and csv.is_header({*map(simplify, table.headings)})
    return table if listing or label_studio.is_export(table) else None


def _from_separated(path: Path, text: str) -> Table | None:
    table = tables.from_text(
        path,
        text,
        lambda headings: csv.is_header(headings) or label_studio.is_header(headings),
        lambda cells: audacity.guess_header(cells) or dcase.guess_header(cells),
    )
    if table is None or table.headed:
        return table
    if "file" not in table.headings:
        return audacity.without_frequencies(table)
    # A first row that names no file is a header after all, such as `file,author`.
    return table if table.rows and AUDIO_NAME.fullmatch(table.rows[0][1]["file"]) else None


def _with_whole_paths(table: Table, column: str) -> Table:
    """Kaleidoscope keeps a file's folder apart, and AudioFolder may list several files in a row."""
    folder = table.column(["folder"]) if simplify(column) == "infile" else None
    rows = []
    for number, row in table.rows:
        names = row.get(column)
        if isinstance(names, str) and names.startswith('["'):
            with suppress(ValueError, RecursionError):
                names = json.loads(names)
        if folder and row.get(folder):
            names = f"{row[folder]}/{names}"
        if isinstance(names, list) and len(names) * len(row) > tables.MAX_ROWS:
            raise table.error(number, "it lists too many files. Give each file a row.")
        each_name = names if isinstance(names, list) else [names]
        rows += [(number, row | {column: name}) for name in each_name]
    return replace(table, rows=rows)


def _recordings(table: Table, columns: dict[str, str], finder: Finder) -> Recordings:
    """A row that names no file is about the recording that the table is named after."""
    names = table.cells(columns.get("file"))
    own = None if names and all(names) else finder.named_after(table.path)
    if not own and ("file" not in columns or not names):
        problem, empty = (NotLabels, "") if names else (NoRows, "It has no rows. ")
        raise problem(
            table.path,
            f"{empty}No recording in {finder.root} has its name, as dawn.wav has for dawn.txt.",
        )
    found = finder.find(filter(None, names), table.path.parent)
    recordings: Recordings = defaultdict(list)
    if own and not names and "start" in columns:
        recordings[own].append(Row(1, "", events=()))
    for row in csv.read(table, columns):
        path, *others = found[row.file] if row.file else [own]
        if path is None:
            raise table.error(row.number, "it names no file. Fill it in, or delete the row.")
        if others:
            raise table.error(
                row.number, f"{row.file!r} may be {path} or {others[0]}. Give its folder too."
            )
        recordings[path].append(row)
    return dict(recordings)
