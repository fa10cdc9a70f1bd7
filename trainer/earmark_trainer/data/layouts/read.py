"""Recognising a dataset by its layout."""

import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from earmark.audio.folders import TABLES
from earmark.errors import InvalidDataset
from earmark_trainer.data.layouts.annotations import annotated, read_annotations
from earmark_trainer.data.layouts.dataset import Dataset, Entry, is_background, label_key
from earmark_trainer.data.layouts.files import Files, as_text
from earmark_trainer.data.layouts.folders import read_folders
from earmark_trainer.data.layouts.listing import listed, part_of, read_listing
from earmark_trainer.data.layouts.table import Table

WELL_KNOWN = {"metadata.csv", "meta.csv", "esc50.csv", "urbansound8k.csv"}
MAX_CLASSES = 10_000
MAX_LABEL_CHARACTERS = 200


def read_dataset(path: Path) -> Dataset:
    """`path` is a folder, or the table that lists its files."""
    path = path.expanduser().resolve()
    if not path.exists():
        raise InvalidDataset(f"{path} does not exist. Give a dataset's folder or its CSV file.")
    if not path.is_dir() and path.suffix.lower() not in TABLES:
        raise InvalidDataset(
            f"{path} is not a dataset. Give a folder of recordings, or a table saved as CSV."
        )
    root = path if path.is_dir() else path.parent
    if path != root and root.name.casefold() in {"meta", "metadata", "annotations", "labels"}:
        root = root.parent
    files = Files(root)
    named = [path] if path.is_file() else [t for t in files.tables if t.name.lower() in WELL_KNOWN]
    dataset = _from_tables(named or files.tables, files)
    if dataset is None and named:
        raise InvalidDataset(
            f"{named[0]} has no header that names a column of files and one of labels. "
            "Start it with a line such as `file,label`."
        )
    dataset = dataset or read_folders(files)
    if not dataset.entries:
        raise InvalidDataset(
            f"{path} holds no labelled audio. Put each class's files in a folder of its own, "
            "or add a metadata.csv with the columns `file,label`, or add Raven or Audacity "
            "annotations named after each recording."
        )
    return replace(dataset, layout=as_text(dataset.layout), entries=_tidy_labels(dataset.entries))


def _from_tables(paths: list[Path], files: Files) -> Dataset | None:
    if timed := annotated([table for path in paths if (table := read_annotations(path))], files):
        return timed
    if listings := [table for path in paths if (table := read_listing(path))]:
        _check_one_dataset(listings, files)
        return listed(listings, files)
    return None


def _check_one_dataset(tables: list[Table], files: Files) -> None:
    """Several tables belong together if each has a folder, or a part of the split, to itself."""
    seen: dict[object, Path] = {}
    for table in tables:
        other = seen.setdefault((table.path.parent, part_of(table.path, files)), table.path)
        if other != table.path:
            raise InvalidDataset(
                f"Both {other} and {table.path} list files and labels. "
                "Give the one to use in place of the folder."
            )


def _tidy_labels(entries: list[Entry]) -> list[Entry]:
    """Each label takes its commonest spelling. Background is no label."""
    counts = Counter(label for entry in entries for label in entry.labels)
    counts.update(note.label for entry in entries for note in entry.annotations or ())
    if len(counts) > MAX_CLASSES:
        raise InvalidDataset(
            f"The dataset has {len(counts):,} labels, and the limit is {MAX_CLASSES:,}. "
            "Check that the label column holds classes, not names or descriptions."
        )
    spellings: dict[str, str] = {}
    tidy = {}
    for label, _ in counts.most_common():
        plain = unicodedata.normalize("NFC", " ".join(as_text(label).replace("\0", "").split()))
        if not 0 < len(plain) <= MAX_LABEL_CHARACTERS:
            raise InvalidDataset(
                f"Rename the label {label[:60]!r}: it needs 1 to {MAX_LABEL_CHARACTERS} characters."
            )
        if not is_background(plain):
            tidy[label] = spellings.setdefault(label_key(plain), plain)
    return [
        replace(
            entry,
            labels=tuple(sorted({tidy[label] for label in entry.labels if label in tidy})),
            annotations=entry.annotations
            and tuple(
                n._replace(label=tidy[n.label]) for n in entry.annotations if n.label in tidy
            ),
        )
        for entry in entries
    ]
