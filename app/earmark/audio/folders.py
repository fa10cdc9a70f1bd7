"""Which of the files under a folder may be recordings, and whether one has changed."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from earmark.errors import InvalidAudio

JSON = {".json", ".jsonl", ".ndjson"}
WORKBOOKS = {".xlsx", ".xls", ".ods"}
TABLES = {".csv", ".tsv", ".txt", ".ann", ".parquet", *JSON, *WORKBOOKS}
# Content decides what is audio, so anything else is tried, and listed if it cannot be read.
NEVER_AUDIO = re.compile(
    r"readme|licen[cs]e|.*\.(md|rst|html?|pdf|docx?|jams|xml|ya?ml|toml|ini|db|log"
    r"|png|jpe?g|gif|svg|zip|gz|tar|pyc?|ipynb|sh|np[yz]|asd|pkf|reapeaks|aup3?)",
    re.IGNORECASE,
)
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def walk(
    folder: Path,
    on_error: Callable[[Path, OSError], object] | None = None,
    on_repeat: Callable[[Path, Path], object] | None = None,
) -> dict[Path, str]:
    """Recordings and tables, in order, without hidden files. Each has its real path.

    Links are followed last, so each file is given once, and under its real name if the folder
    holds it. `on_repeat` hears of each other name, with the one that was used.
    """
    found = []
    names: dict[str, Path] = {}  # by real path
    waiting = deque([(folder, os.path.realpath(folder))])  # Path.resolve raises on a loop of links
    while waiting:
        path, real = waiting.popleft()
        if (first := names.setdefault(real, path)) is not path:
            if on_repeat:
                on_repeat(path, first)
        elif path is not folder and not os.path.isdir(real):  # noqa: PTH112 (Path.is_dir can raise)
            found.append((path, real))
        else:
            try:
                items = sorted(filter(_wanted, os.scandir(path)), key=lambda item: item.name)
            except OSError as error:
                if not on_error:
                    raise
                on_error(path, error)
                continue
            for item in items:
                if item.is_symlink():
                    waiting.append((path / item.name, os.path.realpath(item)))
                else:
                    waiting.appendleft((path / item.name, os.path.join(real, item.name)))  # noqa: PTH118
    return dict(sorted(found, key=lambda pair: pair[0].parts))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in SYSTEM_FOLDERS


def _wanted(item: os.DirEntry[str]) -> bool:
    if is_hidden(item.name):
        return False
    return not NEVER_AUDIO.fullmatch(item.name) or os.path.isdir(item)  # noqa: PTH112


def open_regular(path: Path) -> BinaryIO:
    """Opening a pipe would wait for ever for something to write to it."""
    try:
        if stat.S_ISREG(path.stat().st_mode):
            return path.open("rb")
    except OSError as error:
        raise InvalidAudio(f"{error.strerror}.") from None
    except ValueError:
        raise InvalidAudio("No file can have this name.") from None
    raise InvalidAudio("It is a pipe, a device or a folder, not a file.")


def stamp(status: os.stat_result) -> str:
    """Differs once a file has changed. Size and modification time are not enough: clips of one
    length from one archive share them, and are moved over each other."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
