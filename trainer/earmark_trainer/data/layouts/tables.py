"""Recordings that tables label, as a whole or with timed events."""

import re
from dataclasses import replace
from pathlib import Path

from earmark.errors import InvalidDataset
from earmark.formats.finder import Finder, fold_case
from earmark.formats.labels import Recordings, Row
from earmark.formats.tables import Table
from earmark_trainer.data.layouts.dataset import (
    Annotation,
    Dataset,
    Entry,
    Part,
    is_background,
    label_key,
)
from earmark_trainer.data.layouts.files import PARTS, fold_named, part_mentioned, part_named

Labelled = tuple[Table, Recordings]

# TUT and TAU list the files of each fold again, in evaluation_setup.
SETUP = re.compile(r"(?:.*_)?fold(\d{1,6})_(train|evaluate|test)")
HELD_OUT_LAST: list[Part | None] = [None, "train", "validation", "test"]
TABLES_NAMED = 3


def read_tables(tables: list[Labelled], finder: Finder) -> Dataset:
    """Tables make one dataset, unless two of them disagree about a recording."""
    setups = [each for each in tables if _setup(each[0])]
    tables = [each for each in tables if not _setup(each[0])] or tables
    entries: dict[Path, Entry] = {}
    origins: dict[Path, Path] = {}
    by_model = set()
    skipped = {}
    for table, recordings in tables:
        named = _part_of(table, finder) if len(tables) > 1 else None
        for path, rows in recordings.items():
            if any(each.probability is not None for row in rows for each in row.events or ()):
                by_model.add(path)
            if not (entry := _entry(table, path, rows, named, finder)):
                where = f"{table.counted_in.capitalize()} {rows[0].number}"
                skipped[path] = f"{where} gives it no label. Use `background` for none."
            elif path not in entries:
                entries[path], origins[path] = entry, table.path
            elif joined := joined_entry(entries[path], entry, path in by_model):
                entries[path] = joined
            else:
                raise InvalidDataset(
                    f"Both {origins[path]} and {table.path} label {path.name}, and they differ. "
                    "Give the one to use in place of the folder, or move the other away."
                )
    _apply_setups(setups, entries)

    timed = any(entry.annotations is not None for entry in entries.values())
    if timed:  # a recording that nobody has annotated may be full of events
        for path in finder.audio:
            if path not in entries and any(map(is_background, folders := finder.folders(path))):
                entries[path] = Entry(path, (), (), None, fold_named(folders), part_named(folders))
    names = ["/".join([*finder.folders(table.path), table.path.name]) for table, _ in tables]
    more = f" and {len(names) - TABLES_NAMED:,} more" if names[TABLES_NAMED:] else ""
    kind = "recordings annotated" if timed else "files listed"
    layout = f"{kind} in {', '.join(names[:TABLES_NAMED])}{more}"
    unused = {path: reason for path, reason in skipped.items() if path not in entries}
    return Dataset(finder.root, layout, [*entries.values()], unused)


def _entry(
    table: Table, path: Path, rows: list[Row], named: Part | None, finder: Finder
) -> Entry | None:
    """What one table's rows say of one recording. A row for each label works too."""
    rows = [row for row in rows if row.labels is not None or row.events is not None]
    if not rows:
        return None
    labels = tuple(label for row in rows for label in row.labels or ())
    # Raven repeats a selection in each view.
    events = {Annotation(*event[:3]) for row in rows for event in row.events or ()}
    keys = {label.casefold() for label in (*labels, *(event.label for event in events))}
    folders = [name for name in finder.folders(path) if name.casefold() not in keys]
    folds = [_fold(table, row) for row in rows if row.fold]
    part = max((_part(table, row) for row in rows), key=HELD_OUT_LAST.index)
    return Entry(
        path,
        labels,
        None if rows[0].events is None else tuple(sorted(events)),
        source=next((fold_case(row.source) for row in rows if row.source), None),
        fold=folds[0] if folds else fold_named(folders),
        part=part or named or part_named(folders),
    )


def _fold(table: Table, row: Row) -> int:
    if fold := re.fullmatch(r"(?:fold[ _-]?)?(\d{1,6})(?:[.,]0+)?", row.fold, re.IGNORECASE):
        return int(fold[1])
    raise table.error(row.number, f"the fold {row.fold!r} is not a whole number.")


def _part(table: Table, row: Row) -> Part | None:
    if row.split and row.split.casefold() not in PARTS:
        raise table.error(row.number, f"the split {row.split!r} is not train, validation or test.")
    return part_named([row.split])


def _part_of(table: Table, finder: Finder) -> Part | None:
    """`test/metadata.csv` and `test.csv` name a part, but not the labels of `test_1.wav`."""
    mentioned = part_mentioned([table.path.stem])
    if mentioned and finder.named_after(table.path):
        mentioned = None
    return part_named(finder.folders(table.path)) or mentioned


def joined_entry(one: Entry, other: Entry, by_model: bool = False) -> Entry | None:
    """Two tables may say the same, or one may give the times of the other's labels. People, but
    not models, may also give each class its own table. Anything else gives None."""
    if one.annotations is None:
        one, other = other, one
    mine, theirs = _classes(one), _classes(other)
    annotations = one.annotations
    separate = not by_model and not mine & theirs
    if separate and annotations is not None and other.annotations is not None:
        annotations = tuple(sorted(annotations + other.annotations))
    elif mine != theirs or (other.annotations is not None and _times(one) != _times(other)):
        return None
    return replace(
        one,
        annotations=annotations,
        source=one.source or other.source,
        fold=other.fold if one.fold is None else one.fold,
        part=max(one.part, other.part, key=HELD_OUT_LAST.index),
    )


def _classes(entry: Entry) -> set[str]:
    return {label_key(label) for label in entry.classes if not is_background(label)}


def _times(entry: Entry) -> set[tuple[float, float, str]]:
    return {
        (round(start, 3), round(end, 3), label_key(label))
        for start, end, label in entry.annotations or ()
        if not is_background(label)
    }


def _setup(table: Table) -> re.Match[str] | None:
    in_setup = table.path.parent.name == "evaluation_setup"
    return SETUP.fullmatch(table.path.stem) if in_setup else None


def _apply_setups(setups: list[Labelled], entries: dict[Path, Entry]) -> None:
    """The first fold is the split. Where there are more, each file is evaluated in one."""
    paths = {path.name: path for path in entries}  # which works before the audio is downloaded
    lists = [(match, found) for table, found in setups if (match := _setup(table))]
    several = len({match[1] for match, _ in lists}) > 1
    for match, recordings in lists:
        fold, trained = int(match[1]), match[2] == "train"
        for path in filter(None, (paths.get(each.name) for each in recordings)):
            if fold == 1:
                entries[path] = replace(entries[path], part="train" if trained else "test")
            if several and not trained:
                entries[path] = replace(entries[path], fold=fold)
