"""A folder for each class: `[train|validation|test|foldN/]LABEL/…/file`."""

import re
from pathlib import Path

from earmark_trainer.data.layouts.dataset import FOLD, PARTS, Dataset, Entry, is_background
from earmark_trainer.data.layouts.files import Files, shared_length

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
        named = level is not None and len(place) > level and _is_split(place[level])
        split = folders.pop(level or 0) if named else ""
        if not folders or (level is not None and not named and not is_background(place[0])):
            skipped[path] = "It is in no class's folder within train, validation or test."
            continue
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


def _is_split(folder: str) -> bool:
    return folder.casefold() in PARTS or bool(FOLD.fullmatch(folder))


def _split_level(places: set[tuple[str, ...]]) -> int | None:
    """Whether splits are named above the classes or below. A class may be called `train` too."""
    places = {place for place in places if not is_background(place[0])}
    tops = {place[0] for place in places}
    splits = set(filter(_is_split, tops))
    if (len(splits) > 1 or splits == tops) and any(at[1:] and at[0] in splits for at in places):
        return 0
    return 1 if places and all(at[1:] and _is_split(at[1]) for at in places) else None
