"""The files under a dataset's folder, and finding the one that a table means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from earmark.audio.folders import TABLES, walk

PROSE = ("readme", "license", "licence")  # which may well quote a table's header


def fold_case(text: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text).casefold()


def as_text(name: object) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot."""
    return str(name).encode(errors="backslashreplace").decode()


def shared_length(rows: Iterable[Sequence[str]]) -> int:
    """How many leading items all the rows have in common."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*rows, strict=False))))


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        found = list(walk(root))
        tables = [path for path in found if path.suffix.lower() in TABLES]
        self.tables = [path for path in tables if not path.name.lower().startswith(PROSE)]
        self.audio = [path for path in found if path.suffix.lower() not in TABLES]

    def folders(self, path: Path) -> tuple[str, ...]:
        """The folders between the root and a file. None for a file elsewhere."""
        return path.parts[len(self.root.parts) : -1] if path.is_relative_to(self.root) else ()

    def named(self, name: str) -> list[Path]:
        """The audio files with this name, with or without its extension."""
        return self._by_name.get(fold_case(name), [])

    def find(self, written: str, beside: Path) -> list[Path]:
        """The files that a path in a table may mean: as written, else those that end most alike.

        Tables give bare names of files in subfolders, and paths from the machine they were made on.
        """
        path = beside / written.replace("\\", "/")
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on too long a name)
            return [Path(os.path.normpath(path))]
        tail = [fold_case(part) for part in reversed(path.parent.parts)]

        def likeness(other: Path) -> tuple[int, bool]:
            other_tail = [fold_case(part) for part in reversed(other.parent.parts)]
            return shared_length([tail, other_tail]), other.is_relative_to(beside)

        candidates = self.named(path.name)
        best = max(map(likeness, candidates), default=None)
        return [other for other in candidates if likeness(other) == best] or [path]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.audio:
            for name in {path.name, path.stem}:
                index[fold_case(name)].append(path)
        return index
