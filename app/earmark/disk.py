"""Writing a file whole or not at all, and telling that a disk is full."""

import errno
import os
import uuid
from pathlib import Path

UNFINISHED = ".earmark-*.partial"  # what a writer that was killed leaves behind


def write_whole(path: Path, data: bytes) -> None:
    """The file appears complete, and on disk, or stays as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(UNFINISHED.replace("*", uuid.uuid4().hex))
    try:
        with unfinished.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
