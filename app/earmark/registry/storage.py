"""Where bundles lie: one zip each, named by its SHA-256, and there whole or not at all."""

import hashlib
import io
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any

from earmark.errors import InvalidBundle, InvalidInput, Unavailable

ABANDONED_AFTER_SECONDS = 3600


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _damaged(name: str) -> InvalidBundle:
    return InvalidBundle(
        f"The stored file {name} fails its checksum. Restore it from a backup.",
        code="checksum_mismatch",
    )


class Storage(ABC):
    failures: tuple[type[Exception], ...] = (OSError,)

    def put(self, digest: str, data: bytes) -> None:
        with self._reaching(digest) as name:
            self._write(name, data)

    def has(self, digest: str) -> bool:
        with self._reaching(digest) as name, suppress(FileNotFoundError):
            self._stat(name)
            return True
        return False

    def get(self, digest: str) -> bytes:
        with self._reaching(digest) as name:
            data = self._read(name)
        if digest_of(data) != digest:
            raise _damaged(name)
        return data

    @contextmanager
    def open(self, digest: str) -> Iterator[IO[bytes]]:
        """For reading a part. The zip's own checksums stand in for the digest."""
        with self._reaching(digest) as name, self._open(name) as file:
            try:
                yield file
            except InvalidBundle as error:
                raise _damaged(name) from error

    def delete(self, digest: str) -> None:
        with self._reaching(digest) as name, suppress(FileNotFoundError):
            self._remove(name)

    @contextmanager
    def _reaching(self, digest: str) -> Iterator[str]:
        try:
            yield f"{digest}.zip"
        except self.failures as error:
            cause = str(error).partition("\n")[0]
            raise Unavailable(
                f"The bundle storage failed: {cause}. Check EARMARK_STORAGE_URL, and that"
                " everything that shares this database shares that storage.",
                code="storage_unavailable",
            ) from error

    @abstractmethod
    def _write(self, name: str, data: bytes) -> None: ...
    @abstractmethod
    def _stat(self, name: str) -> object: ...
    @abstractmethod
    def _read(self, name: str) -> bytes: ...
    @abstractmethod
    def _open(self, name: str) -> IO[bytes]: ...
    @abstractmethod
    def _remove(self, name: str) -> None: ...


class FolderStorage(Storage):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _write(self, name: str, data: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for left in self._folder.glob(".earmark-*.partial"):  # by a writer that was killed
            with suppress(FileNotFoundError):
                if time.time() - left.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    left.unlink()
        write_whole(self._folder / name, data)

    def _stat(self, name: str) -> object:
        return (self._folder / name).stat()

    def _read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def _open(self, name: str) -> IO[bytes]:
        return (self._folder / name).open("rb")

    def _remove(self, name: str) -> None:
        (self._folder / name).unlink()


class S3Storage(Storage):
    """Keys, region and endpoint come from the usual `AWS_*` variables."""

    def __init__(self, url: str) -> None:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        self.failures = (OSError, BaseError)
        with self._reaching(""):
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)},
            )

    def _write(self, name: str, data: bytes) -> None:
        self._store.put(name, data, use_multipart=False)  # one request leaves no parts behind

    def _stat(self, name: str) -> object:
        return self._store.head(name)

    def _read(self, name: str) -> bytes:
        return bytes(self._store.get(name).bytes())

    def _open(self, name: str) -> IO[bytes]:
        read = partial(self._store.get_range, name)
        return io.BufferedReader(_RangeReader(read, self._store.head(name)["size"]), 1 << 16)

    def _remove(self, name: str) -> None:
        self._store.delete(name)


class _RangeReader(io.RawIOBase):
    """A remote object as a seekable file, which fetches only the ranges that are read."""

    def __init__(self, read_range: Callable[..., Any], size: int) -> None:
        self._read_range, self._size, self._position = read_range, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        buffer[:length] = bytes(self._read_range(start=self._position, length=length))
        self._position += length
        return length


def open_storage(url: str) -> Storage:
    if url.startswith("s3://"):
        return S3Storage(url)
    folder = url.removeprefix("file://")
    if "://" in folder:
        raise InvalidInput("EARMARK_STORAGE_URL must be a folder or s3://bucket/prefix.")
    return FolderStorage(Path(folder).expanduser().absolute())


def write_whole(path: Path, data: bytes) -> None:
    """The file appears complete, and on disk, or stays as it was."""
    unfinished = path.with_name(f".earmark-{uuid.uuid4().hex}.partial")
    try:
        with unfinished.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
        if os.name == "posix":  # the new name must be on disk before a database refers to it
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        unfinished.unlink(missing_ok=True)
