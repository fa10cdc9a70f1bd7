"""Decoding files once, in parallel, into one file of 16-bit samples that training maps."""

import hashlib
import json
import shutil
import threading
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.audio import folders
from earmark.cores import usable_cores
from earmark.errors import EarmarkError, Unavailable
from earmark_trainer.progress import Progress

FULL_SCALE = 32_768
SPOOL_BYTES = 16 << 20


class Stored(NamedTuple):
    stamp: str  # of the file when it was read
    offset: int
    length: int
    digest: int  # of the samples before resampling, so the same in any container and at any rate
    complete: bool


class Decoded(NamedTuple):
    audio: NDArray[np.int16]
    stored: dict[Path, Stored]
    failed: dict[Path, str]


def decode(paths: Sequence[Path], rate: int, folder: Path, progress: Progress) -> Decoded:
    """Only new and changed files are decoded, and a run that is killed keeps what it had done.

    The samples in `folder` only grow, so other jobs can go on reading what they have mapped.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            return _decode(paths, rate, folder, progress)
    except BrokenPipeError:  # of the progress, and no fault of the cache
        raise
    except OSError as error:
        raise Unavailable(
            f"The decoded audio cannot be stored in {folder}: {error.strerror}. It takes "
            f"{2 * rate * 3600 / 1e6:.0f} MB for each hour. Make room there, or move EARMARK_HOME."
        ) from None


def _decode(paths: Sequence[Path], rate: int, folder: Path, progress: Progress) -> Decoded:
    samples_path, index_path = folder / "samples.int16", folder / "index.jsonl"
    stored = _read_index(index_path, samples_path)
    missing = [path for path in dict.fromkeys(paths) if path not in stored]
    failed: dict[Path, str] = {}
    writing = threading.Lock()

    def add(path: Path) -> None:
        with SpooledTemporaryFile(SPOOL_BYTES, dir=str(folder)) as spool:
            try:
                item = _decode_file(path, rate, spool)
            except EarmarkError as error:
                failed[path] = str(error)
                return
            spool.seek(0)
            with writing:
                samples.write(bytes(samples.tell() % 2))  # a write may have been cut short
                stored[path] = item._replace(offset=samples.tell() // 2)
                shutil.copyfileobj(spool, samples)
                samples.flush()
                index.write(_line(path, stored[path]))
                index.flush()

    with samples_path.open("ab") as samples, index_path.open("ab") as index:
        samples.write(bytes(samples.tell() % 2 if samples.tell() else 2))  # so that it maps
        progress(cached := len(paths) - len(missing), len(paths))
        with ThreadPoolExecutor(usable_cores()) as pool:
            for done, _ in enumerate(pool.map(add, missing), cached + 1):
                progress(done, len(paths))
    return Decoded(np.memmap(samples_path, np.int16, "r"), stored, failed)


def _line(path: Path, item: Stored) -> bytes:
    """With a checksum, since one wrong digit in an offset would give a label to other audio."""
    row = [str(path), *item]
    return json.dumps([*row, zlib.crc32(json.dumps(row).encode())]).encode() + b"\n"


def _read_index(index_path: Path, samples_path: Path) -> dict[Path, Stored]:
    """What is stored, undamaged and current. The cache starts again when most of it is not."""
    size = samples_path.stat().st_size // 2 if samples_path.exists() else 0
    index = index_path.read_bytes() if index_path.exists() else b""
    current = {}
    for line in index.splitlines(keepends=True):
        with suppress(ValueError, TypeError, RecursionError):
            name, *fields, _ = json.loads(line)
            path, item = Path(name), Stored(*fields)
            whole = line == _line(path, item) and item.offset + item.length <= size
            if whole and item.stamp == _stamp(path):
                current[path] = item
    if 2 * sum(item.length for item in current.values()) <= size:
        current = {}
        samples_path.unlink(missing_ok=True)
    if (kept := b"".join(starmap(_line, current.items()))) != index:
        index_path.write_bytes(kept)
    return current


def _stamp(path: Path) -> str:
    try:
        return folders.stamp(path.stat())
    except (OSError, ValueError):
        return ""


def _decode_file(path: Path, rate: int, output: IO[bytes]) -> Stored:
    from earmark.audio.decode import Recording
    from earmark.audio.limits import AudioLimits
    from earmark.audio.resample import Resampler

    stamp, digest, resampler = _stamp(path), hashlib.sha256(), Resampler(rate)

    def resampled(recording: Recording) -> Iterator[Floats]:
        for block, block_rate in recording:
            digest.update(block.tobytes())
            yield resampler.push(block, block_rate)
        yield resampler.flush()

    with folders.open_regular(path) as file, Recording(file, AudioLimits()) as recording:
        for block in resampled(recording):
            scaled = np.clip(np.rint(block * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
            output.write(scaled.astype(np.int16).tobytes())
        complete = recording.info.complete
    return Stored(stamp, 0, output.tell() // 2, int.from_bytes(digest.digest()[:7]), complete)
