"""Long recordings with Raven selection tables, Audacity labels, or a table of timed events."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from app.errors import InvalidDataset
from trainer.datasets.dataset import PARTS, Annotation, Dataset, Entry, is_background
from trainer.datasets.files import Files
from trainer.datasets.listing import describe, find_file
from trainer.datasets.table import Table, read_table

TIME = re.compile(r"((?:\d+:){0,2})(\d*[.,]?\d+(?:e[+-]?\d{1,2})?)", re.IGNORECASE)


def read_annotations(path: Path) -> Table | None:
    def unheaded(cells: list[str]) -> list[str] | None:
        timed = len(cells) > 1 and all(TIME.fullmatch(cell) for cell in cells[:2])
        return ["start", "end", "label"] if timed else None

    table = read_table(path, lambda columns: {"start", "end"} <= columns, unheaded)
    # UrbanSound8K's times say where in its source a clip was cut from.
    return None if table and table.headings.get("file") == "slicefilename" else table


def recordings_named_like(path: Path, files: Files) -> list[Path]:
    """`dawn.Table.1.selections.txt`, `dawn_labels.txt` and `dawn.txt` are all about `dawn.wav`."""
    for boundary in reversed(list(re.finditer(r"[._ -]", path.name))):
        if files.named(name := path.name[: boundary.start()]):
            return files.find(name, path.parent)
    return []


def annotated(tables: list[Table], files: Files) -> Dataset:
    entries: dict[Path, Entry] = {}
    found: dict[Path, set[Annotation]] = defaultdict(set)  # Raven repeats a selection in each view
    for table in tables:
        if "file" not in table.headings:
            own = _own_recording(table, files)
            entries[own] = Entry(own)
        for line, annotation in _annotations(table).items():
            if "file" in table.headings:
                own = find_file(table, line, files)
            entries[own] = describe(table, line, own)
            found[own].add(annotation)

    skipped = {}
    for path in files.audio:
        empty = any(path in recordings_named_like(other, files) for other in _blank(files))
        if path not in entries and (empty or any(map(is_background, files.folders(path)))):
            entries[path] = Entry(path)
        elif path not in entries:
            skipped[path] = "It has no annotations. If it holds no class, put it in `background`."

    def complete(entry: Entry) -> Entry:
        parts = [PARTS.get(name.casefold()) for name in files.folders(entry.path)]
        part = entry.part or next(filter(None, parts), None)
        return replace(entry, annotations=tuple(sorted(found[entry.path])), part=part)

    return Dataset(files.root, "annotated recordings", [*map(complete, entries.values())], skipped)


def _blank(files: Files) -> list[Path]:
    return [path for path in files.tables if path.stat().st_size == 0]


def _own_recording(table: Table, files: Files) -> Path:
    matches = recordings_named_like(table.path, files)
    if len(matches) != 1:
        problem = f"fits both {matches[0]} and {matches[1]}" if matches else "fits no recording"
        raise InvalidDataset(
            f"The name of {table.path} {problem}. Name it after its recording, as in "
            "`dawn.txt` or `dawn.Table.1.selections.txt` for `dawn.wav`."
        )
    return matches[0]


def _annotations(table: Table) -> dict[int, Annotation]:
    annotations = {}
    for line, row in table.rows.items():
        if row["start"].startswith("\\"):  # Audacity's line of frequencies
            continue
        start, end = _seconds(table, line, "start"), _seconds(table, line, "end")
        if end < start:
            raise table.error(line, f"it ends at {end:g} s, before it starts at {start:g} s.")
        if not row["label"]:
            raise table.error(
                line, "it has no label. Give one, in a column called Annotation, Species or Label."
            )
        if row["offset"]:  # Raven's times run on through a sequence of files
            offset = _seconds(table, line, "offset")
            start, end = offset, offset + end - start
        annotations[line] = Annotation(start, end, row["label"])
    return annotations


def _seconds(table: Table, line: int, column: str) -> float:
    cell = table.rows[line][column]
    if not (match := TIME.fullmatch(cell)):
        raise table.error(line, f"the {column} {cell!r} is not a time. Write seconds, as in 75.5.")
    minutes = 0
    for part in match[1].split(":")[:-1]:
        minutes = 60 * minutes + int(part)
    return 60 * minutes + float(match[2].replace(",", "."))
