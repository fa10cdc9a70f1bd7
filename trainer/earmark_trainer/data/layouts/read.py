"""Recognising a dataset by its layout."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from earmark.audio.folders import TABLES
from earmark.errors import InvalidDataset
from earmark.formats.finder import Finder, fold_case
from earmark.formats.labels import Row
from earmark.formats.read import read_labels
from earmark.formats.tables import NotLabels
from earmark.model.manifest import MAX_LABEL_CHARACTERS
from earmark_trainer.data.layouts.dataset import Dataset, Entry, is_background, label_key
from earmark_trainer.data.layouts.files import as_text, part_mentioned
from earmark_trainer.data.layouts.folders import read_folders
from earmark_trainer.data.layouts.mixed import with_class_folders
from earmark_trainer.data.layouts.tables import Labelled, joined_entry, read_tables

PROSE = ("readme", "license", "licence")  # which may well quote a table's header
MEANT_AS_LABELS = re.compile(r"^meta(data)?\.|label|annotation|selection|esc50|urbansound8k")
MAX_CLASSES = 10_000


def read_datasets(paths: Sequence[Path]) -> Dataset:
    """Several datasets as one, in any mix of layouts. They must agree about a file they share."""
    datasets = [read_dataset(path) for path in paths]
    entries: dict[tuple[str, int], Entry] = {}
    origins: dict[tuple[str, int], Path] = {}
    for path, dataset in zip(paths, datasets, strict=True):
        links = Counter[str]()  # several class folders of one dataset may link to a file
        for entry in dataset.entries:
            links[real := os.path.realpath(entry.path)] += 1
            if (key := (real, links[real])) not in entries:
                entries[key], origins[key] = entry, path
            elif joined := joined_entry(entries[key], entry):
                entries[key] = joined
            else:
                raise InvalidDataset(
                    f"The datasets disagree about {entry.path}: {origins[key]} gives it "
                    f"{_described(entries[key])}, and {path} gives it {_described(entry)}. "
                    "Correct one of them, or take the file out of it."
                )
    used = {entry.path for each in datasets for entry in each.entries}
    return Dataset(
        datasets[0].root,
        " and ".join(dict.fromkeys(each.layout for each in datasets)),
        _tidy_labels(_with_their_recordings(list(entries.values()))),
        {path: why for each in datasets for path, why in each.skipped.items() if path not in used},
        tuple(folder for each in datasets for folder in each.empty),
    )


def _with_their_recordings(entries: list[Entry]) -> list[Entry]:
    """A review's clips name their recording by its path. If that is in the data too, they share
    its source, its fold and its part."""
    named = {entry.source for entry in entries}
    recordings = {
        name: replace(entry, source=entry.source or name)
        for entry in entries
        if (name := fold_case(os.path.realpath(entry.path))) in named
    }
    by_path = {recording.path: recording for recording in recordings.values()}

    def joined(entry: Entry) -> Entry:
        if not (whole := by_path.get(entry.path) or recordings.get(entry.source or "")):
            return entry
        fold = entry.fold if whole.fold is None else whole.fold
        return replace(entry, source=whole.source, fold=fold, part=whole.part or entry.part)

    return [*map(joined, entries)]


def _described(entry: Entry) -> str:
    names = ", ".join(map(repr, sorted({*entry.classes}))) or "no class"
    return f"{len(entry.annotations)} event(s) of {names}" if entry.annotations else names


def read_unlabelled(folder: Path) -> Dataset:
    """Every recording in a folder, whatever tables lie beside them."""
    if not (folder := folder.expanduser()).is_dir():
        raise InvalidDataset(f"{folder} is not a folder. Give a folder of recordings.")
    if not (finder := Finder(folder.resolve())).audio:
        raise InvalidDataset(f"{folder} holds no recordings.")
    return Dataset(finder.root, "unlabelled recordings", [Entry(path) for path in finder.audio])


def read_dataset(path: Path) -> Dataset:
    """`path` is a folder, or the table that lists its files."""
    path = path.expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
        raise InvalidDataset(f"{path} does not exist. Give a dataset's folder or its CSV file.")
    if path.is_dir():
        dataset = _from_folder(finder := Finder(path.resolve()))
    else:
        path = path.parent.resolve() / path.name  # a table that is a link keeps its own folder
        dataset = _from_table(path, finder := Finder.around(path))
    if not dataset.entries:
        why = "".join(f" {each}: {reason}" for each, reason in [*dataset.skipped.items()][:1])
        raise InvalidDataset(
            f"{path} holds no labelled audio.{why} Unpack any archives. Then put each class's "
            "files in a folder of its own, or add a metadata.csv with the columns `file,label`, "
            "or add Raven or Audacity annotations named after each recording."
        )
    entries = _tidy_labels(_with_mentioned_parts(dataset.entries, finder))
    return replace(dataset, layout=as_text(dataset.layout), entries=entries)


def _from_table(path: Path, finder: Finder) -> Dataset:
    if path.suffix.lower() not in TABLES or not path.is_file():
        raise InvalidDataset(
            f"{path} is not a dataset. Give a folder of recordings, or a table saved as CSV."
        )
    if not (table := read_labels(path, finder)):
        raise InvalidDataset(
            f"{path} has no header that names a column of files and one of labels. "
            "Start it with a line such as `file,label`."
        )
    return read_tables([table], finder)


def _from_folder(finder: Finder) -> Dataset:
    """Tables give the labels if there are any. Folders' names do without them, or beside events."""
    tables, passed_over = [], {}
    for path in finder.tables:
        try:
            if not path.name.lower().startswith(PROSE) and (table := read_labels(path, finder)):
                tables.append(table)
        except NotLabels as error:
            passed_over[path] = error.reason
    meant = [path for path in passed_over if MEANT_AS_LABELS.search(path.name.lower())]
    # An empty file beside a recording says that it has no events, but only among annotated ones.
    if any(row.file or row.events for _, row in _rows(tables)):
        dataset = read_tables(tables, finder)
        _check_folders_are_not_meant(dataset, tables, finder)
        if any(entry.annotations is not None for entry in dataset.entries):
            dataset = with_class_folders(dataset, finder)
            with_tables = {above for table, _ in tables for above in table.path.parents}
            dataset = replace(dataset, empty=tuple(sorted({*dataset.empty} - with_tables)))
    elif meant and finder.audio:
        raise InvalidDataset(
            f"{meant[0]}: {passed_over[meant[0]]} "
            "To take the classes from the names of the folders instead, move it away."
        )
    else:
        dataset = read_folders(finder)
    used = {entry.path for entry in dataset.entries}
    reason = "No table labels it. If it holds none of the classes, label it `background`."
    if any(entry.annotations is not None for entry in dataset.entries):
        reason = "It has no annotations. If it holds no class, put it in `background`."
    unused = dict.fromkeys(finder.audio, reason) | finder.skipped | dataset.skipped
    skipped = passed_over | {path: why for path, why in unused.items() if path not in used}
    return replace(dataset, skipped=skipped)


def _rows(tables: list[Labelled]) -> Iterator[tuple[Path, Row]]:
    for table, recordings in tables:
        yield from ((table.path, row) for rows in recordings.values() for row in rows)


def _check_folders_are_not_meant(dataset: Dataset, tables: list[Labelled], finder: Finder) -> None:
    """Class folders may hold a model's results, or somebody's notes on a few of the files."""
    events = [(path, event) for path, row in _rows(tables) for event in row.events or ()]
    by_model = any(event.probability is not None for _, event in events)
    if not events or not (by_model or 2 * len(dataset.entries) < len(finder.audio)):
        return
    clips, in_tables = [], {entry.path for entry in dataset.entries}
    with suppress(InvalidDataset):
        clips = read_folders(finder).entries
    classes = {label_key(name) for each in clips if each.path in in_tables for name in each.labels}
    for path, event in events if len({name for each in clips for name in each.labels}) > 1 else ():
        if label_key(event.label) in classes:
            raise InvalidDataset(
                f"The labels of {finder.root} may be the names of its folders, such as "
                f"{event.label!r}, or the events in {path}. For the folders, move such tables "
                "away. For the events, give the table as the dataset, or rename the folders."
            )


def _with_mentioned_parts(entries: list[Entry], finder: Finder) -> list[Entry]:
    """As on Hugging Face, `my_test_set/` or `test_01.wav` may name a part. Such a word may be
    chance, so it counts only if every file has one, and some are for training and some not."""
    parts, by_name = [], not any(entry.part for entry in entries)
    for entry in entries:
        part = part_mentioned([*finder.folders(entry.path), entry.path.stem if by_name else ""])
        if not entry.part and (not part or part == part_mentioned(entry.classes)):
            return entries
        parts.append(entry.part or part)
    if "train" not in parts or len({*parts}) < 2:
        return entries
    return [replace(entry, part=part) for entry, part in zip(entries, parts, strict=True)]


def _tidy_labels(entries: list[Entry]) -> list[Entry]:
    """Each label takes its commonest spelling. Background is no label."""
    counts = Counter(label for entry in entries for label in entry.classes)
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
