"""Storage in an S3 bucket. Keys, region and endpoint come from the usual `AWS_*` variables."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any

from obstore.exceptions import BaseError
from obstore.store import S3Store

from earmark.errors import InvalidInput
from earmark.registry.storage import Storage

STALL_SECONDS = 10
WRITE_STALLS = 4  # a new SeaweedFS holds its first writes for about 15 s
SLOWEST_UPLOAD = 50_000  # bytes a second
VARIABLES = {  # and the setting that each gives
    "AWS_ACCESS_KEY_ID": "access_key_id",
    "AWS_SECRET_ACCESS_KEY": "secret_access_key",
    "AWS_SESSION_TOKEN": "session_token",
    "AWS_DEFAULT_REGION": "default_region",
    "AWS_REGION": "region",
    "AWS_ENDPOINT": "endpoint",
    "AWS_ENDPOINT_URL": "endpoint",
    "AWS_ENDPOINT_URL_S3": "aws_endpoint_url_s3",
}


def open_bucket(url: str, stall_seconds: float) -> S3Store:
    """A request fails once nothing has come back for `stall_seconds`."""
    with os_errors():
        return S3Store.from_url(
            url,
            **_configuration(),
            disable_bulk_delete=True,  # which some stores lack
            client_options={
                "allow_http": True,
                "read_timeout": timedelta(seconds=stall_seconds),
                "timeout": timedelta(days=1),
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=STALL_SECONDS)},
        )


@contextmanager
def os_errors() -> Iterator[None]:
    """obstore's failures as `OSError`, in one line that keeps the store's own reason."""
    try:
        yield
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # Rust's, which cannot be imported
        if not (is_panic or isinstance(error, OSError | BaseError)):
            raise
        text = str(error)
        reasons = dict(re.findall(r"<(Code|Message)>([^<]{1,200})<", text))
        cause = " ".join([re.split(r"[\n<]", text)[0].strip(), *reasons.values()]).rstrip(".")
        is_absent = isinstance(error, FileNotFoundError) or reasons.get("Code") == "NoSuchBucket"
        raise (FileNotFoundError if is_absent else OSError)(cause) from error


def _configuration() -> dict[str, Any]:
    """A secret that was read from a file often ends in a newline, which no header may hold."""
    configuration = {}
    for variable, setting in VARIABLES.items():
        if not (value := os.environ.get(variable, "").strip()):
            continue
        if not re.fullmatch(r"[!-~]+", value):
            raise InvalidInput(f"{variable} holds a space or an odd character. Copy it again.")
        if "endpoint" in setting and not re.match(r"https?://[^/]", value, re.IGNORECASE):
            raise InvalidInput(f"{variable} must begin with https:// or http://.")
        configuration[setting] = value
    return configuration


class S3Storage(Storage):
    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self._store = open_bucket(url, STALL_SECONDS)
        except OSError as error:
            raise InvalidInput(f"EARMARK_STORAGE_URL cannot be used: {error}.") from error

    def _write(self, name: str, data: bytes) -> None:
        # Nothing comes back until all is sent, so a larger file is given longer.
        store = open_bucket(self._url, WRITE_STALLS * STALL_SECONDS + len(data) / SLOWEST_UPLOAD)
        with os_errors():
            store.put(name, data, use_multipart=False)  # one request leaves no parts behind

    def _read(self, name: str) -> bytes:
        with os_errors():
            return bytes(self._store.get(name).bytes())

    def _open(self, name: str) -> IO[bytes]:
        def read_range(start: int, length: int) -> bytes:
            with os_errors():
                return bytes(self._store.get_range(name, start=start, length=length))

        with os_errors():
            size = self._store.head(name)["size"]
        return io.BufferedReader(_RangeReader(read_range, size), 1 << 16)

    def _list(self) -> dict[str, int]:
        with os_errors():
            objects = self._store.list_with_delimiter()["objects"]
        return {each["path"]: each["size"] for each in objects}

    def _remove(self, name: str) -> None:
        with os_errors():
            self._store.delete(name)


class _RangeReader(io.RawIOBase):
    """A remote object as a seekable file, which fetches only the ranges that are read."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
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
        buffer[:length] = self._read_range(self._position, length)
        self._position += length
        return length
