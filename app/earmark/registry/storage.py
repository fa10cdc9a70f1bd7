"""Where bundles and clips lie: each file is named by its SHA-256, and is whole or absent."""

import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from earmark.disk import UNFINISHED, write_whole
from earmark.errors import InvalidBundle, InvalidInput, Unavailable
from earmark.settings import Settings

ABANDONED_AFTER_SECONDS = 3600


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Storage(ABC):
    """A subclass fails with `OSError`, and with `FileNotFoundError` for what is absent."""

    def put(self, name: str, data: bytes) -> None:
        with _reported():
            self._write(name, data)

    def get(self, name: str) -> bytes:
        """Checked against the digest in its name."""
        with _reported():
            data = self._read(name)
        if digest_of(data) != name.partition(".")[0]:
            raise _damaged(name)
        return data

    def find(self, name: str) -> bytes | None:
        """A file that has no digest, and may be absent."""
        with _reported(), suppress(FileNotFoundError):
            return self._read(name)
        return None

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """For reading part of a zip, whose own checksums stand in for the digest."""
        with _reported(), self._open(name) as file:
            try:
                yield file
            except InvalidBundle as error:
                raise _damaged(name) from error

    def sizes(self) -> dict[str, int]:
        """Of every file, by name. Folders within may be other registries', and are left out."""
        with _reported(), suppress(FileNotFoundError):
            return self._list()
        return {}

    def delete(self, name: str) -> None:
        with _reported(), suppress(FileNotFoundError):
            self._remove(name)

    @abstractmethod
    def _write(self, name: str, data: bytes) -> None: ...
    @abstractmethod
    def _read(self, name: str) -> bytes: ...
    @abstractmethod
    def _open(self, name: str) -> IO[bytes]: ...
    @abstractmethod
    def _list(self) -> dict[str, int]: ...
    @abstractmethod
    def _remove(self, name: str) -> None: ...


class FolderStorage(Storage):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _write(self, name: str, data: bytes) -> None:
        for left in self._folder.glob(UNFINISHED):
            with suppress(FileNotFoundError):
                if time.time() - left.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    left.unlink()
        write_whole(self._folder / name, data)
        if os.name == "posix":  # the new name must be on disk before a database refers to it
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def _open(self, name: str) -> IO[bytes]:
        return (self._folder / name).open("rb")

    def _list(self) -> dict[str, int]:
        sizes = {}
        for path in filter(Path.is_file, self._folder.iterdir()):
            with suppress(FileNotFoundError):
                sizes[path.name] = path.stat().st_size
        return sizes

    def _remove(self, name: str) -> None:
        (self._folder / name).unlink()


def open_storage(settings: Settings) -> Storage:
    url = settings.storage_url or str(settings.home / "bundles")
    if url.startswith("s3://"):
        from earmark.registry.s3 import S3Storage

        return S3Storage(url)
    folder = url.removeprefix("file://")
    if "://" in folder:
        raise InvalidInput("EARMARK_STORAGE_URL must be a folder or s3://bucket/prefix.")
    return FolderStorage(Path(folder).expanduser().absolute())


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The bundle storage failed: {error}. Check EARMARK_STORAGE_URL, and that"
            " everything that shares this database shares that storage.",
            code="storage_unavailable",
        ) from error


def _damaged(name: str) -> InvalidBundle:
    return InvalidBundle(
        f"The stored file {name} fails its checksum. Restore it from a backup.",
        code="checksum_mismatch",
    )
