"""Finding the recordings that a table means, wherever they are now."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from earmark.audio.folders import TABLES, walk
from earmark.errors import InvalidDataset

TABLE_FOLDERS = {"meta", "metadata", "annotations", "labels"}
SUFFIXES = re.compile(
    r"([._ -]+(table[._ ]?\d+|selections?|table|labels?|annotations?|raven|audacity|birdnet.*))+$",
    re.IGNORECASE,
)
FROM_THE_TOP = re.compile(r"/|[A-Za-z]:/")
COPIED_FOLDERS = 8  # how much of a recording's old path is looked for beside a table


def fold_case(text: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text).casefold()


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on too long a name)


class Finder:
    """The files under `root`, which is walked only when something has to be looked for."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: dict[Path, str] = {}  # by the walk, with the reason
        self.repeats: dict[Path, Path] = {}  # the links that it left out, with their other names
        self._ending_in: dict[tuple[str, ...], dict[str, list[Path]]] = {}

    @classmethod
    def around(cls, table: Path) -> "Finder":
        """The table's folder, or the one above a folder such as `metadata` or `metadata/train`."""
        folders = [each for each in table.parents[:2] if each.name.casefold() in TABLE_FOLDERS]
        return cls(folders[0].parent if folders else table.parent)

    @cached_property
    def audio(self) -> list[Path]:
        return [path for path in self._found if path.suffix.lower() not in TABLES]

    @cached_property
    def tables(self) -> list[Path]:
        return [path for path in self._found if path.suffix.lower() in TABLES and _is_file(path)]

    def folders(self, path: Path) -> tuple[str, ...]:
        """The folders between the root and a file. None for a file elsewhere."""
        return path.parts[len(self.root.parts) : -1] if path.is_relative_to(self.root) else ()

    def named(self, name: str) -> list[Path]:
        """The audio files with this name, with or without its extension."""
        return self._by_name.get(fold_case(name), [])

    def named_after(self, table: Path) -> Path | None:
        """`dawn.Table.1.selections.txt`, `dawn_labels.txt` and `dawn.txt` are all about
        `dawn.wav`, but `dawn_2.txt` is not."""
        name = SUFFIXES.sub("", table.stem)
        for stem in (table.stem, name, name.partition(".")[0]):
            if found := self._search(table.parent / stem, table.parent):
                if found[1:]:
                    raise InvalidDataset(
                        f"{table} may be about {found[0]} or {found[1]}. Keep each recording "
                        "beside its annotations, and give it a name of its own."
                    )
                return found[0]
        return None

    def find(self, names: Iterable[str], beside: Path) -> dict[str, list[Path]]:
        """What each of a table's paths may mean: one file, which need not exist, or two."""
        written = {name: name.replace("\\", "/") for name in names}
        found = {name: self._find(text, beside) for name, text in written.items()}
        # north/a.wav and south/a.wav are two recordings, even if there is only one a.wav here.
        folders = {name: fold_case(Path(text).parent.name) for name, text in written.items()}
        claims = defaultdict(set)
        for name, paths in found.items():
            claims[paths[0]].add(folders[name])
        for name, (path, *others) in found.items():
            contested = not others and len(claims[path] - {""}) > 1
            if contested and folders[name] not in ("", fold_case(path.parent.name)):
                found[name] = [_join(beside, written[name])]
        return found

    def _find(self, text: str, beside: Path) -> list[Path]:
        path = _join(beside, text)
        places = [path]
        if FROM_THE_TOP.match(text) and not (path.is_relative_to(beside) and _is_file(path)):
            # The recordings were copied with their table, and the old ones may have changed.
            tail = path.parts[1:][-COPIED_FOLDERS:]
            bases = dict.fromkeys([beside, self.root])
            places[:0] = [base.joinpath(*tail[at:]) for base in bases for at in range(len(tail))]
        if exact := next(filter(_is_file, places), None):
            return [exact]
        # `classify` writes paths as they were typed, in a folder that is most often above.
        above = (_join(base, text) for base in (*beside.parents, Path.cwd()))
        return self._search(path, beside) or [next(filter(_is_file, above), path)]

    def _search(self, path: Path, beside: Path) -> list[Path]:
        """The files whose paths end most like this one, and of those the ones under `beside`.
        No more than two are given, and none of the others is looked at."""
        ending: tuple[str, ...] = (fold_case(path.name),)
        found = self.named(path.name)
        for folder in map(fold_case, reversed(path.parent.parts)):
            if len(found) < 2 or not (fewer := self._by_folder(ending, found).get(folder)):
                break
            ending, found = (folder, *ending), fewer
        at = bisect_left(found, beside.parts, key=lambda each: each.parts)
        return [each for each in found[at : at + 2] if each.is_relative_to(beside)] or found[:2]

    def _by_folder(self, ending: tuple[str, ...], paths: list[Path]) -> dict[str, list[Path]]:
        """Paths that share an ending, by the folder that comes before it."""
        if ending not in self._ending_in:
            groups = self._ending_in[ending] = defaultdict(list)
            for path in paths:
                groups[fold_case("".join(path.parts[: -len(ending)][-1:]))].append(path)
        return self._ending_in[ending]

    @cached_property
    def _found(self) -> list[Path]:
        def unreadable(folder: Path, error: OSError) -> None:
            self.skipped[folder] = f"{error.strerror}."

        def repeated(link: Path, first: Path) -> None:
            self.repeats[link] = first
            self.skipped[link] = f"It is another name for {first}, which is used once."

        return list(walk(self.root, unreadable, repeated))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.audio:
            for name in {path.name, path.stem}:
                index[fold_case(name)].append(path)
        return index


def _join(folder: Path, text: str) -> Path:
    return Path(os.path.normpath(folder / text))
