"""Recordings in an S3 bucket. `s3://bucket/key` travels as a path, which has only one slash."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING

from obstore.exceptions import PermissionDeniedError
from obstore.store import S3Store

from earmark.audio.folders import NEVER_AUDIO, TABLES, is_hidden
from earmark.errors import Unavailable
from earmark.registry.s3 import STALL_SECONDS, open_bucket, os_errors

if TYPE_CHECKING:
    from obstore import ObjectMeta


@cache
def _store(bucket: str) -> S3Store:
    return open_bucket(f"s3://{bucket}", STALL_SECONDS)


def _locate(path: Path) -> tuple[S3Store, str]:
    if len(path.parts) < 2:
        raise FileNotFoundError("Name a bucket, as in s3://bucket/prefix.")
    return _store(path.parts[1]), "/".join(path.parts[2:])


def head(path: Path) -> "ObjectMeta | None":
    """None unless it is an object's key. An empty object is how some tools mark a folder."""
    try:
        store, key = _locate(path)
        with _reported():
            return found if key and (found := store.head(key))["size"] else None
    except (FileNotFoundError, PermissionError):  # a key may be allowed only below this one
        return None


def recordings(path: Path) -> Iterator[tuple[Path, "ObjectMeta"]]:
    """The object of that key, or else those below it that a folder's walk would give."""
    if found := head(path):
        yield path, found
        return
    store, prefix = _locate(path)
    with _reported():
        objects = store.list(prefix or None).collect()
    below = {PurePosixPath(each["path"]).relative_to(prefix): each for each in objects}
    for name in sorted(below, key=lambda name: name.parts):
        is_other = NEVER_AUDIO.fullmatch(name.name) or name.suffix.lower() in TABLES
        if below[name]["size"] and not (is_other or any(map(is_hidden, name.parts))):
            yield path / name, below[name]


@contextmanager
def download(path: Path) -> Iterator[IO[bytes]]:
    """To a file with no name. Decoders seek, and one request is far quicker than many."""
    store, key = _locate(path)

    def chunks() -> Iterator[bytes]:
        with _reported():
            yield from store.get(key).stream(min_chunk_size=1 << 20)

    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks())
        copy.flush()
        yield copy


@contextmanager
def _reported() -> Iterator[None]:
    """A missing or forbidden object fails alone. Anything else would fail them all."""
    try:
        with os_errors():
            yield
    except ValueError:
        raise FileNotFoundError("A key cannot hold `..` or a control character.") from None
    except FileNotFoundError:
        raise FileNotFoundError("There is no such bucket or object.") from None
    except OSError as error:
        if isinstance(error.__cause__, PermissionDeniedError):
            raise PermissionError(f"{error}. Check AWS_ACCESS_KEY_ID and its secret.") from None
        raise Unavailable(
            f"The bucket cannot be read: {error}. Check the AWS_* variables, and try again."
        ) from None
