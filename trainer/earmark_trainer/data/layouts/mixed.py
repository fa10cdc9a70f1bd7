"""Class folders beside annotated recordings, told from recordings that are not annotated yet."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from earmark.audio.folders import open_regular
from earmark.errors import EarmarkError, InvalidDataset
from earmark.formats.cells import AUDIO_NAME
from earmark.formats.finder import Finder
from earmark_trainer.data.layouts.dataset import Dataset, label_key
from earmark_trainer.data.layouts.files import is_split
from earmark_trainer.data.layouts.folders import Folders, Place, from_places

LONGEST_CLIP_SECONDS = 30
MEASURED_SECONDS, MEASURED_FILES = 120, 5

# Names of folders, as `label_key` spells them.
HOLDS_CLASSES = re.compile(r"(.* )?(clips|classes|examples)|audio|sounds|samples|data(set)?")
NOT_A_CLASS = re.compile(
    r"(.* )?(un(label|annotated|sorted).*|annotated|to (do|annotate|label)|todo|recordings)"
    r"|archive|field|ambience|raw|(19|20)\d\d ?\d\d.*"
)

Group = dict[Path, Folders]


def with_class_folders(annotated: Dataset, finder: Finder) -> Dataset:
    """Adds the folders that no table reaches into, if they hold clips."""
    in_tables = {entry.path for entry in annotated.entries} | annotated.skipped.keys()
    rest = {path: finder.folders(path) for path in finder.audio if path not in in_tables}
    if not any(rest.values()):
        return annotated
    places = _Sorter(annotated, finder).places(rest)
    if not places:
        return annotated
    clips = from_places(places, finder)
    return replace(
        annotated,
        layout=f"{annotated.layout}, and class folders",
        entries=annotated.entries + clips.entries,
        empty=clips.empty,
    )


class _Sorter:
    def __init__(self, annotated: Dataset, finder: Finder) -> None:
        entries, self._root = annotated.entries, finder.root
        self._known = {label_key(label) for entry in entries for label in entry.classes}
        self._in_tables: dict[Folders, int] = defaultdict(int)  # files, at any depth
        for at in map(finder.folders, [*(entry.path for entry in entries), *annotated.skipped]):
            for depth in range(len(at) + 1):
                self._in_tables[at[:depth]] += 1
        self._seconds = cache(_usual_seconds)
        self._recording_seconds = _usual_seconds([e.path for e in entries if e.annotations])

    def places(self, rest: Group) -> dict[Path, Place]:
        found = dict(self._candidates((), rest))
        seconds = {at: self._seconds(tuple(files)) for at, files in found.items()}
        # Clips are much shorter than the annotated recordings, or no longer than a known class's.
        known = [seconds[at] for at in found if label_key(at[-1]) in self._known]
        longest = min(LONGEST_CLIP_SECONDS, max([self._recording_seconds / 2, *known]))
        classes = {
            at
            for at in found
            if at not in self._in_tables
            and seconds[at] <= (LONGEST_CLIP_SECONDS if "clips" in at else longest)
        }
        parents = {at[:-1] for at in classes}
        for at in sorted(found.keys() - classes):
            is_long = seconds[at] > LONGEST_CLIP_SECONDS
            named, among_classes = label_key(at[-1]) in self._known, at[:-1] in parents
            if at in self._in_tables:
                doubtful = among_classes and not is_long and len(found[at]) > self._in_tables[at]
            else:
                like_annotated = is_long and seconds[at] > self._recording_seconds / 2
                doubtful = named or among_classes or not like_annotated
            if doubtful:
                raise InvalidDataset(
                    f"{self._root.joinpath(*at)} may hold clips of the class {at[-1]!r}, or "
                    "recordings that are not annotated yet. If it is a class, move the class "
                    "folders out and give `train` both datasets. If not, rename it `unlabelled`."
                )
        return {
            path: Place(
                next(filter(is_split, (*at[:-1], *folders[len(at) :])), ""), folders[len(at) - 1 :]
            )
            for at in sorted(classes)
            for path, folders in found[at].items()
        }

    def _candidates(self, parent: Folders, files: Group) -> Iterator[tuple[Folders, Group]]:
        """The folders whose names may be classes, with their files."""
        depth, groups = len(parent), defaultdict[str, Group](dict)
        for path, at in files.items():
            if at[depth:] and not self._is_no_class(at[depth]):
                groups[at[depth]][path] = at
        of_clips = [
            name
            for name, group in groups.items()
            if (*parent, name) not in self._in_tables
            and self._seconds(tuple(group)) <= LONGEST_CLIP_SECONDS
        ]
        for name, group in groups.items():
            at, key = (*parent, name), label_key(name)
            inner = {label_key(each) for f in group.values() for each in f[depth + 1 :][:1]}
            own = {path: folders for path, folders in group.items() if folders == at}
            # As among plain class folders, one that holds all the clips only wraps the classes.
            alone = of_clips == [name] and not all(map(self._is_no_class, inner))
            wraps = not own and (alone or is_split(name) or inner & self._known)
            if at in self._in_tables:
                yield from [(at, own)] if own and not HOLDS_CLASSES.fullmatch(key) else []
                yield from self._candidates(at, group)
            elif key not in self._known and (wraps or HOLDS_CLASSES.fullmatch(key)):
                yield from self._candidates(at, group)
            elif any(AUDIO_NAME.fullmatch(path.name) for path in group):
                yield at, group

    def _is_no_class(self, name: str) -> bool:
        return (key := label_key(name)) not in self._known and bool(NOT_A_CLASS.fullmatch(key))


def _usual_seconds(paths: Sequence[Path]) -> float:
    """The median length of a few of the files, up to MEASURED_SECONDS. 0 if none can be read."""
    from earmark.audio.decode import Recording

    lengths = []
    for path in paths[:: max(1, len(paths) // MEASURED_FILES)]:
        with suppress(EarmarkError), open_regular(path) as file, Recording(file) as recording:
            seconds = 0.0
            for block, rate in recording:
                if (seconds := seconds + len(block) / rate) >= MEASURED_SECONDS:
                    break
            lengths.append(min(seconds, MEASURED_SECONDS))
    return statistics.median(lengths or [0])
