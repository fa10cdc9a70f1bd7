"""Listening through a server's `/stream`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

import httpx
import orjson
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect as connect_socket

from earmark.arrays import Floats
from earmark.client import ask, connect, resolve
from earmark.errors import Unavailable
from earmark.formats.documents import Group
from earmark.inference.options import Options
from earmark.inference.results import ModelId
from earmark.live.models import Latest, Version
from earmark.registry.records import VersionDetails

TIMEOUT_SECONDS = 30
AHEAD_SECONDS = 3  # of audio beyond a frame, which may be sent before its results are back
TOGETHER_SECONDS = 0.02  # a frame's onsets and events follow it within this


class _RemoteSession:
    def __init__(
        self, client: httpx.Client, version: VersionDetails, sample_rate: int, options: Options
    ) -> None:
        self._sample_rate, self._ahead = sample_rate, version.frame_seconds + AHEAD_SECONDS
        self._sent = self._scored = 0.0
        query = options.model_dump(mode="json", exclude_defaults=True)
        query |= {"model": str(version), "sample_rate": sample_rate, "encoding": "f32le"}
        url = client.base_url.join("stream").copy_merge_params(query)
        with _as_unavailable():
            self._socket = connect_socket(
                str(url.copy_with(scheme=url.scheme.replace("http", "ws"))),
                additional_headers={
                    k: v for k, v in client.headers.items() if k == "authorization"
                },
                compression=None,
                close_timeout=1,
            )

    def push(self, samples: Floats) -> list[Group]:
        groups: list[Group] = []
        with self._closed_on_failure():
            if len(samples):
                with suppress(ConnectionClosed):  # its last message says why
                    self._socket.send(samples.astype("<f4").tobytes())
                self._sent += len(samples) / self._sample_rate
            while self._sent - self._scored > self._ahead:
                groups.append(self._receive(TIMEOUT_SECONDS))
            with suppress(TimeoutError):
                while True:
                    groups.append(self._receive(TOGETHER_SECONDS if groups else 0))
        return groups

    def finish(self) -> list[Group]:
        groups = []
        with self._closed_on_failure(), self._socket:
            self._socket.send("end")
            while (group := self._receive(TIMEOUT_SECONDS))[0] != "summary":
                groups.append(group)
        return groups

    def _receive(self, timeout: float) -> Group:
        document = orjson.loads(self._socket.recv(timeout))
        if "detail" in document:
            raise Unavailable(f"The server said: {document['detail']}")
        if (kind := document.pop("type")) == "frame":
            self._scored = document["end"]
        return kind, [document]

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            with _as_unavailable():
                yield
        except Unavailable:
            self._socket.close()
            raise


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except InvalidStatus as error:
        status = f"{error.response.status_code} {error.response.reason_phrase}"
        raise Unavailable(f"The server refused the stream with {status}.") from error
    except (OSError, WebSocketException) as error:
        raise Unavailable(f"The connection to the server failed: {error}.") from error


@contextmanager
def remote_versions(reference: str | None, url: str, key: str | None) -> Iterator[Latest]:
    """A stream names its version, so that promotions are followed just as they are locally."""

    @lru_cache(maxsize=1)
    def described(name: str, number: int, _digest: str) -> Version:
        details = ask(client, VersionDetails, "GET", f"/models/{name}/versions/{number}")
        session = partial(_RemoteSession, client, details)
        return Version(ModelId(name, number), details.manifest, session)

    def latest() -> Version:
        try:
            version = resolve(client, reference)
            return described(version.name, version.version, version.digest)
        except httpx.HTTPError as error:
            raise Unavailable(
                f"No answer from the server: {error}. Check --url, and that it is running."
            ) from error

    with connect(url, key) as client:
        client.timeout = httpx.Timeout(TIMEOUT_SECONDS / 3)
        yield latest
