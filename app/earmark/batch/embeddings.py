"""A recording's embeddings in a compact form, and the cache that keeps them for each version.

The stored form is a line of JSON, the `Header`, and then a `FRAME` for each frame.
"""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.batch.sources import Source
from earmark.batch.workers import Chunks, Warnings
from earmark.classifier import Model
from earmark.formats.spools import CHUNK_BYTES
from earmark.inference.pipeline import EmbedOptions
from earmark.inference.probabilities import unit
from earmark.inference.results import FrameTable, Update

WIDTH = 256  # more found no more
FRAME = np.dtype([("start", "<f8"), ("end", "<f8"), ("scale", "<f4"), ("vector", "i1", WIDTH)])
FRAMES_AT_ONCE = 1024
UNLABELLED = EmbedOptions.parse({})  # so a version with no classes can search too


class Header(NamedTuple):
    stamp: str
    frames: int
    duration: float
    sample_rate: int
    warnings: list[str]


def shorten(embeddings: Floats) -> Floats:
    """Unit vectors of WIDTH values, at about the angles of the embeddings' square roots.

    The roots keep a few large values from deciding a comparison. Values are then added together
    under random signs, which is a count sketch.
    """
    roots = np.copysign(np.sqrt(np.abs(embeddings)), embeddings) * _signs(embeddings.shape[1])
    roots = np.pad(roots, ((0, 0), (0, -roots.shape[1] % WIDTH)))
    return unit(roots.reshape(len(roots), -1, WIDTH).sum(axis=1))


@cache
def _signs(count: int) -> Floats:
    """Not from numpy's generator, whose numbers may change with its release."""
    bits = np.frombuffer(hashlib.shake_128().digest(count), np.uint8) % 2
    return 2 * bits.astype(np.float32) - 1


def _pack(table: FrameTable) -> bytes:
    frames, vectors = np.empty(len(table.starts), FRAME), shorten(table.embeddings)
    frames["start"], frames["end"] = table.starts, table.ends
    frames["scale"] = scales = np.abs(vectors).max(axis=1) / 127
    frames["vector"] = np.rint(vectors / np.maximum(scales, 1e-12)[:, None])
    return frames.tobytes()


def read_header(file: IO[bytes]) -> Header:
    return Header(*orjson.loads(file.readline()))


def read_frames(file: IO[bytes]) -> Iterator[NDArray[Any]]:
    while data := file.read(FRAMES_AT_ONCE * FRAME.itemsize):
        yield np.frombuffer(data, FRAME)


def spooled() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(8 * CHUNK_BYTES)


@dataclass(frozen=True)
class Embedding:
    """The work on one recording. `folder` is one version's cache, which runs may share."""

    folder: Path

    def __call__(self, model: Model, source: Source, warnings: Warnings) -> Chunks:
        with spooled() as frames:
            with (
                source.open() as file,
                closing(model.updates(file, options=UNLABELLED)) as items,
            ):
                for item in items:
                    if isinstance(item, Update) and len(item.table.starts):
                        frames.write(_pack(item.table))
                    yield b""
            assert not isinstance(item, Update)
            count, audio = frames.tell() // FRAME.itemsize, item.audio
            header = Header(source.stamp, count, audio.duration, audio.sample_rate, item.warnings)
            line = orjson.dumps([*header], option=orjson.OPT_APPEND_NEWLINE)
            if not source.is_pipe:
                with suppress(OSError):  # a search does not depend on there being room
                    self._keep(source, line, frames)
            yield line
            frames.seek(0)
            yield from iter(partial(frames.read, CHUNK_BYTES), b"")

    def cached(self, source: Source) -> tuple[Header, IO[bytes]] | None:
        """The file is open at its first frame. None unless it is whole and up to date."""
        try:
            file = self.path(source).open("rb")
        except OSError:
            return None
        with suppress(OSError, ValueError, TypeError):
            header = read_header(file)
            size = file.tell() + header.frames * FRAME.itemsize
            if header.stamp == source.stamp and size == os.fstat(file.fileno()).st_size:
                return header, file
        file.close()
        return None

    def _keep(self, source: Source, header: bytes, frames: IO[bytes]) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        scratch = self.folder / f".{uuid.uuid4().hex}"
        try:
            with scratch.open("wb") as file:
                file.write(header)
                frames.seek(0)
                shutil.copyfileobj(frames, file)
            scratch.replace(self.path(source))
        finally:
            scratch.unlink(missing_ok=True)

    def path(self, source: Source) -> Path:
        return self.folder / hashlib.sha256(source.identity).hexdigest()[:32]
