"""Long recordings with Raven selection tables, Audacity labels, or a table of timed events."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from earmark.errors import InvalidDataset
from earmark_trainer.data.layouts.dataset import (
    TIMES_HINT,
    Annotation,
    Dataset,
    Entry,
    is_background,
)
from earmark_trainer.data.layouts.files import Files
from earmark_trainer.data.layouts.listing import describe, find_file, part_of, place
from earmark_trainer.data.layouts.table import Table, is_empty, read_table

TIME = re.compile(r"((?:\d+:){0,2})(\d*[.,]?\d+(?:e[+-]?\d{1,2})?) ?s?", re.IGNORECASE)
SUFFIXES = re.compile(
    r"([._ -]+(table[._ ]?\d+|selections?|table|labels?|annotations?|raven|audacity))+$",
    re.IGNORECASE,
)
THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([,.])\d{3})+(?!\1)[.,]\d+")
UNSURE_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
SURE_DECIMALS = re.compile(r"([.,])(\d{1,2}|\d{4,})$")


def read_annotations(path: Path) -> Table | None:
    def is_header(columns: set[str]) -> bool:
        return "start" in columns and bool(columns & {"end", "duration"})

    def unheaded(cells: list[str]) -> list[str] | None:
        timed = len(cells) > 1 and all(TIME.fullmatch(cell) for cell in cells[:2])
        return ["start", "end", "label"] if timed else None

    table = read_table(path, is_header, unheaded)
    # UrbanSound8K's times say where in its source a clip was cut from.
    return None if table and table.headings.get("file") == "slicefilename" else table


def annotated(tables: list[Table], files: Files) -> Dataset | None:
    """None if no table is about any recording."""
    entries: dict[Path, Entry] = {}
    found: dict[Path, set[Annotation]] = defaultdict(set)  # Raven repeats a selection in each view
    skipped = {}
    for table in tables:
        own, named = None, None
        if "file" not in table.headings or not table.rows:
            if not (own := _recording_of(table.path, files)):
                skipped[table.path] = "No recording has its name, as dawn.wav has for dawn.txt."
                continue
            entries[own] = place(own, files)
        elif len(tables) > 1 and not files.named(SUFFIXES.sub("", table.path.stem)):
            named = part_of(table.path, files)  # train.csv and test.csv
        for line, annotation in _annotations(table).items():
            path = own or find_file(table, line, files)
            entry = describe(table, line, path, files)
            entries[path] = replace(entry, part=entry.part or named)
            found[path].add(annotation)
    if not entries:
        return None

    # A recording that nobody has annotated may be full of events; an empty file says it has none.
    empty = {_recording_of(path, files) for path in files.tables if is_empty(path)}
    for path in files.audio:
        if path in empty or any(map(is_background, files.folders(path))):
            entries.setdefault(path, place(path, files))
        elif path not in entries:
            skipped[path] = "It has no annotations. If it holds no class, put it in `background`."
    timed = [replace(entries[path], annotations=tuple(sorted(found[path]))) for path in entries]
    return Dataset(files.root, "annotated recordings", timed, skipped)


def _recording_of(path: Path, files: Files) -> Path | None:
    """`dawn.Table.1.selections.txt`, `dawn_labels.txt` and `dawn.txt` are all about `dawn.wav`,
    but `dawn_2.txt` is not."""
    name = SUFFIXES.sub("", path.stem)
    for stem in (path.stem, name, name.partition(".")[0]):
        if files.named(stem):
            first, *others = files.find(stem, path.parent)
            if others:
                raise InvalidDataset(
                    f"{path} may be about {first} or {others[0]}. Keep each recording beside its "
                    "annotations, and give it a name of its own."
                )
            return first
    return None


def _annotations(table: Table) -> dict[int, Annotation]:
    times = (row[column] for row in table.rows.values() for column in ("start", "end"))
    decimal_marks = {match[1] for cell in times if (match := SURE_DECIMALS.search(cell))}
    seconds = partial(_seconds, table, decimal_marks)
    annotations = {}
    for line, row in table.rows.items():
        if row["start"].startswith("\\"):  # Audacity's line of frequencies
            continue
        start = seconds(line, "start")
        end = seconds(line, "end") if "end" in table.headings else start + seconds(line, "duration")
        if end < start:
            raise table.error(line, f"it ends at {end:g} s, before it starts at {start:g} s.")
        if not row["label"]:
            raise table.error(
                line, "it has no label. Give one, in a column called Annotation, Species or Label."
            )
        if row["offset"]:  # Raven's times run on through a sequence of files
            offset = seconds(line, "offset")
            start, end = offset, offset + end - start
        annotations[line] = Annotation(start, end, row["label"])
    return annotations


def _seconds(table: Table, decimal_marks: set[str], line: int, column: str) -> float:
    cell = table.rows[line][column]
    text = re.sub(r"[ '](?=\d{3}\b)", "", unicodedata.normalize("NFKC", cell))
    if grouped := THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    elif (unsure := UNSURE_DECIMALS.fullmatch(text)) and decimal_marks == {".", ","} - {unsure[1]}:
        raise table.error(line, f"{cell!r} is ambiguous. Write it without a thousands separator.")
    if not (match := TIME.fullmatch(text)):
        raise table.error(line, f"the {column} {cell!r} is not a time. {TIMES_HINT}")
    minutes = 0
    for part in match[1].split(":")[:-1]:
        minutes = 60 * minutes + int(part)
    return 60 * minutes + float(match[2].replace(",", "."))
