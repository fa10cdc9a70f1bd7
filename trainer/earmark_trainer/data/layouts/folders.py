"""A folder for each class: `[train|validation|test|foldN/]LABEL/…/file`."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from earmark.audio.folders import SYSTEM_FOLDERS
from earmark.errors import InvalidDataset
from earmark.formats.birdnet import NON_EVENTS
from earmark.formats.cells import commas_separate, split_at_commas
from earmark.formats.finder import Finder
from earmark_trainer.data.layouts.dataset import Dataset, Entry, is_background
from earmark_trainer.data.layouts.files import fold_named, is_split, part_mentioned

ESC_FOLDER = re.compile(r"\d{3} - (.+)")
ESC_FILE = re.compile(r"([1-5])-(\d+)-[A-Z](-\d+)?")
BIRDNET_NEGATIVE = re.compile(r"-([^\W\d].*)")
BIRDNET_SPECIES = re.compile(r"[A-Z][a-z]+ [a-z]+_[^a-z\d].*")  # Strix aluco_Tawny Owl
BIRDNET_SEGMENT = re.compile(r"[01]\.\d{3}_\d+_(.+)_[\d.]+s_[\d.]+s")
BIRDNET_REVIEWED = {"Positive", "Negative"}
# Folders that are expected to hold no audio.
PAPERWORK = re.compile(
    r"[._~].*|meta(data)?|(annotation|label|selection|table|doc|note|script|notebook|image|model"
    r"|licen[cs]e|result|output|log|test)s?|documentation|evaluation_setup|raven|audacity",
    re.IGNORECASE,
)

Folders = tuple[str, ...]


class Place(NamedTuple):
    split: str  # the name of the folder that gives its part or fold, if one does
    folders: Folders  # the others, from its class's on


def read_folders(finder: Finder) -> Dataset:
    # Class folders may be made of links to recordings that are kept in another folder.
    audio = {*finder.audio}
    audio |= {
        link
        for link, first in finder.repeats.items()
        if first in audio and finder.folders(link)[:1] != finder.folders(first)[:1]
    }
    places = _places({path: at for path in sorted(audio) if (at := finder.folders(path))})
    skipped = {path: "It is in no class's folder." for path in finder.audio if path not in places}
    return replace(from_places(places, finder), skipped=skipped)


def from_places(places: dict[Path, Place], finder: Finder) -> Dataset:
    _check_no_split_is_a_class({*places.values()}, finder.root)
    labels = _labels({place.folders for place in places.values()})
    named_as_esc = all(
        ESC_FILE.fullmatch(path.stem) for path, at in places.items() if not is_background(at[1][0])
    )

    entries = []
    for path, (split, folders) in places.items():
        fold, source = fold_named([split]), None
        if named_as_esc and (match := ESC_FILE.fullmatch(path.stem)):
            fold, source = int(match[1]), match[2]
        elif match := BIRDNET_SEGMENT.fullmatch(path.stem):
            source = match[1]
        entries.append(Entry(path, labels[folders], None, source, fold, part_mentioned([split])))
    return Dataset(finder.root, "class folders", entries, empty=_empty_classes(places, finder))


def _empty_classes(places: dict[Path, Place], finder: Finder) -> tuple[Path, ...]:
    """The folders that lie beside a class's and hold no audio."""
    parents = set()
    for at, folders in {(finder.folders(path), place.folders) for path, place in places.items()}:
        if not is_background(folders[0]):
            in_order = at[-len(folders) :] == folders  # as it is not in `dog/train/`
            parents.add(finder.root.joinpath(*at[: -len(folders) - (not in_order)]))
    used = {path.parent for path in finder.audio} | finder.repeats.keys()
    used |= {above for path in used for above in path.parents}
    return tuple(
        path
        for parent in sorted(parents)
        for path in sorted(parent.iterdir())
        if path not in used
        and os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)
        and not (PAPERWORK.fullmatch(path.name) or path.name in SYSTEM_FOLDERS)
        and not (is_split(path.name) or is_background(path.name) or _holds_results(path))
        and not BIRDNET_NEGATIVE.fullmatch(path.name)
    )


def _holds_results(folder: Path) -> bool:
    return os.path.exists(folder / ".earmark")  # noqa: PTH110 (Path.exists can raise)


def _places(folders: dict[Path, Folders]) -> dict[Path, Place]:
    """Of the files that are in a class's folder. Background may lie beside the splits."""
    folders = _unwrap(folders)
    background = {path: Place("", at) for path, at in folders.items() if is_background(at[0])}
    labelled = {path: at for path, at in folders.items() if path not in background}
    if splits := _top_splits({*labelled.values()}):
        within = {path: at[1:] for path, at in labelled.items() if at[0] in splits and at[1:]}
        places = {path: Place(folders[path][0], at) for path, at in _unwrap(within).items()}
    elif all(at[1:] and is_split(at[1]) for at in labelled.values()):
        _check_classes_are_above_splits({*labelled.values()})
        places = {path: Place(at[1], (at[0], *at[2:])) for path, at in labelled.items()}
    else:
        places = {path: Place("", at) for path, at in labelled.items()}
    for path, at in folders.items():
        if path in background and at[1:] and is_split(at[1]):
            background[path] = Place(at[1], at[:1])
    return {path: place for path in folders if (place := places.get(path) or background.get(path))}


def _unwrap(folders: dict[Path, Folders]) -> dict[Path, Folders]:
    """Drop folders that hold everything, such as `audio/` or the one that a zip unpacks to."""
    above = {
        at[: -2 if at[-1] in BIRDNET_REVIEWED and BIRDNET_SEGMENT.fullmatch(path.stem) else -1]
        for path, at in folders.items()
    }
    levels = zip(*above, strict=False)
    shared = len([*takewhile(lambda names: len({*names}) == 1, levels)])
    return {path: at[shared:] for path, at in folders.items()}


def _top_splits(folders: Collection[Folders]) -> set[str]:
    """The top folders, if they are splits and hold classes. A class may be called `train` too."""
    tops = {at[0] for at in folders}
    splits = {*filter(is_split, tops)}
    mentions = {top: part for top in tops if (part := part_mentioned([top]))}
    if len({*mentions.values()}) > 1 and (splits or len(mentions) == len(tops)):
        splits |= {*mentions}
    nested = any(at[1:] and at[0] in splits for at in folders)
    return splits if nested and (len(splits) > 1 or splits == tops) else set()


def _check_classes_are_above_splits(folders: Collection[Folders]) -> None:
    """In `north/train/dog` and `south/train/dog`, the class is as likely to be `dog`."""
    tops: dict[str, str] = {}
    for top, split, *inner in sorted(folders):
        if inner and tops.setdefault(inner[0], top) != top and inner[0] not in BIRDNET_REVIEWED:
            raise InvalidDataset(
                f"In {top}/{split}/{inner[0]}, the class may be {top!r} or {inner[0]!r}. Put the "
                f"classes right under {split!r}, or add a metadata.csv with `file,label`."
            )


def _check_no_split_is_a_class(places: Collection[Place], root: Path) -> None:
    classes = {place.folders[0] for place in places}
    unsplit = sorted({place.folders[0] for place in places if not place.split})
    parts = {part_mentioned([name]) for name in unsplit if not is_background(name)}
    for name in unsplit:
        inner = {at[1] for _, at in places if at[0] == name and at[1:]} if is_split(name) else ()
        # Trains are a sound, and `train` is a class unless it holds the other classes.
        doubtful = is_split(name) and (name.casefold() != "train" or classes & {*inner})
        if doubtful or (None not in parts and (len(parts) > 1 or len(classes) == 1)):
            raise InvalidDataset(
                f"In {root}, the folder {name!r} may be a class, or a part of the split. If it is "
                "a class, rename it. If not, give every part a folder for each class, as in "
                "train/dog and test/dog, or add a metadata.csv with the columns `file,label`."
            )


def _labels(folders: Collection[Folders]) -> dict[Folders, tuple[str, ...]]:
    """The classes that each folder's files hold."""
    tops = {at[0] for at in folders}
    commas = commas_separate(tops)
    names = {top: split_at_commas(top, commas) or [top] for top in tops}
    # BirdNET-Analyzer takes `noise` for no class, which is right only for its own datasets.
    birdnet = any(
        pieces[1:] or BIRDNET_NEGATIVE.fullmatch(pieces[0]) or BIRDNET_SPECIES.fullmatch(pieces[0])
        for pieces in names.values()
    )
    labels = {}
    for at in folders:
        present = []
        for name in names[at[0]]:
            if BIRDNET_NEGATIVE.fullmatch(name) or at[1:] == ("Negative",):
                continue
            if match := ESC_FOLDER.fullmatch(name):
                present.append(match[1].lower().replace(" ", "_"))
            elif not (birdnet and name.casefold() in NON_EVENTS):
                present.append(name)
        labels[at] = tuple(present)
    return labels
