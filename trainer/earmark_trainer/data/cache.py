"""Decoding files once, in parallel, into one file of 16-bit samples that training maps."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.audio import folders
from earmark.cores import usable_cores
from earmark.errors import EarmarkError, InvalidAudio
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

    Both files in `folder` only grow, so other jobs can go on reading what they have mapped.
    """
    folder.mkdir(parents=True, exist_ok=True)
    samples_path, index_path = folder / "samples.int16", folder / "index.jsonl"
    with FileLock(folder / "lock"):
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
                    stored[path] = item._replace(offset=samples.tell() // 2)
                    shutil.copyfileobj(spool, samples)
                    samples.flush()
                    print(json.dumps([str(path), *stored[path]]), file=index, flush=True)

        with samples_path.open("ab") as samples, index_path.open("a") as index:
            samples.write(bytes(2 + samples.tell() % 2))  # never empty, never odd after a kill
            progress(cached := len(paths) - len(missing), len(paths))
            with ThreadPoolExecutor(usable_cores()) as pool:
                for done, _ in enumerate(pool.map(add, missing), cached + 1):
                    progress(done, len(paths))
        return Decoded(np.memmap(samples_path, np.int16, "r"), stored, failed)


def _read_index(index_path: Path, samples_path: Path) -> dict[Path, Stored]:
    """What is stored and still current. The cache starts again when most of it is not."""
    size = samples_path.stat().st_size // 2 if samples_path.exists() else 0
    whole = index_path.read_text().rpartition("\n")[0] if index_path.exists() else ""
    items = {Path(row[0]): Stored(*row[1:]) for row in map(json.loads, whole.splitlines())}
    current = {
        path: item
        for path, item in items.items()
        if item.stamp == _stamp(path) and item.offset + item.length <= size
    }
    if 2 * sum(item.length for item in current.values()) <= size:
        index_path.unlink(missing_ok=True)
        samples_path.unlink(missing_ok=True)
        return {}
    os.truncate(index_path, len(whole) + 1)  # a kill may have left half a line
    return current


def _stamp(path: Path) -> str:
    try:
        return folders.stamp(path.stat())
    except OSError:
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

    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidAudio(f"{error.strerror}.") from None
    with file, Recording(file, AudioLimits()) as recording:
        for block in resampled(recording):
            scaled = np.clip(np.rint(block * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
            output.write(scaled.astype(np.int16).tobytes())
        complete = recording.info.complete
    return Stored(stamp, 0, output.tell() // 2, int.from_bytes(digest.digest()[:7]), complete)
