"""Which of the files under a folder may be recordings, and whether one has changed."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

TABLES = {".csv", ".tsv", ".txt"}
# Content decides what is audio, so anything else is tried, and listed if it cannot be read.
NEVER_AUDIO = re.compile(
    r"readme|licen[cs]e|.*\.(md|rst|html?|pdf|docx?|xlsx?|(nd)?jsonl?|xml|ya?ml|toml|ini|db|log"
    r"|png|jpe?g|gif|svg|zip|gz|tar|pyc?|ipynb|sh|np[yz]|parquet|asd|pkf|reapeaks|aup3?)",
    re.IGNORECASE,
)
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def walk(
    folder: Path,
    on_error: Callable[[Path, OSError], object] | None = None,
    above: frozenset[Path] = frozenset(),
) -> Iterator[Path]:
    """Recordings and tables, in order, without hidden files. Follows links, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    try:
        items = sorted(os.scandir(folder), key=lambda item: item.name)
    except OSError as error:
        if not on_error:
            raise
        on_error(folder, error)
        return
    for item in items:
        if item.name.startswith((".", "~$")) or item.name in SYSTEM_FOLDERS:
            continue
        if (path := folder / item.name).is_dir():
            yield from walk(path, on_error, above | {real})
        elif not NEVER_AUDIO.fullmatch(item.name):
            yield path


def stamp(status: os.stat_result) -> str:
    """Differs once a file has changed. Size and modification time are not enough: clips of one
    length from one archive share them, and are moved over each other."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
