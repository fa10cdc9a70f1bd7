"""A folder for each class: `[train|validation|test|foldN/]LABEL/…/file`."""

import re
from pathlib import Path

from trainer.datasets.dataset import PARTS, Dataset, Entry, is_background
from trainer.datasets.files import Files, shared_length

FOLD = re.compile(r"fold[ _-]?(\d{1,6})", re.IGNORECASE)
ESC_FOLDER = re.compile(r"\d{3} - (.+)")
ESC_FILE = re.compile(r"([1-5])-(\d+)-[A-Z](-\d+)?")


def read_folders(files: Files) -> Dataset:
    places = {path: files.folders(path) for path in files.audio}
    skipped = {path: "It is in no class's folder." for path, at in places.items() if not at}
    places = _unwrap({path: at for path, at in places.items() if at})
    level = _split_level(set(places.values()))
    named_as_esc = all(
        ESC_FILE.fullmatch(path.stem) for path, at in places.items() if not is_background(at[0])
    )

    entries = []
    for path, place in places.items():
        folders = list(place)
        split = folders.pop(level) if level is not None and len(folders) > 1 else ""
        label, source = folders[0], None
        fold = int(match[1]) if (match := FOLD.fullmatch(split)) else None
        if named_as_esc and (match := ESC_FILE.fullmatch(path.stem)):
            fold, source = int(match[1]), match[2]
        if match := ESC_FOLDER.fullmatch(label):
            label = match[1].lower().replace(" ", "_")
        entries.append(Entry(path, (label,), None, source, fold, PARTS.get(split.casefold())))
    return Dataset(files.root, "class folders", entries, skipped)


def _unwrap(places: dict[Path, tuple[str, ...]]) -> dict[Path, tuple[str, ...]]:
    """Drop folders that hold everything, such as `audio/` or the one that a zip unpacks to."""
    shared = shared_length({place[:-1] for place in places.values()})
    return {path: place[shared:] for path, place in places.items()}


def _split_level(places: set[tuple[str, ...]]) -> int | None:
    """Whether the split is named above the class or below it. A class may be called `train` too."""
    for level in (0, 1):
        if all(
            is_background(place[0])
            if len(place) == 1
            else place[level].casefold() in PARTS or FOLD.fullmatch(place[level])
            for place in places
        ):
            return level
    return None
