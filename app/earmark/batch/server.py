"""Classifying on a server. It answers in ndjson, which keeps a long request alive at a proxy."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import httpx

from earmark.batch.sources import Source
from earmark.batch.workers import Groups, StreamingEngine, Task, read_ndjson
from earmark.cli.admin import RemoteAdmin
from earmark.client import Busy, connect
from earmark.errors import EarmarkError, Unavailable
from earmark.formats.exports import MEDIA_TYPES
from earmark.registry.records import Version

JOBS = 4
ATTEMPTS = 8
MAX_WAIT_SECONDS = 60


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Unlike httpx's own, these do not end at a line separator within a label."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


class Server(StreamingEngine):
    def __init__(self, task: Task, client: httpx.Client, version: Version, jobs: int) -> None:
        super().__init__(task, jobs)
        self._client, self.version = client, version
        options = task.options.model_dump(mode="json", exclude_defaults=True)
        self._query = {**options, "model": str(version), "format": "ndjson"}

    def _groups(self, source: Source) -> Groups:
        try:
            yield from self._ask(source)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(f"{self._client.base_url} cannot be reached: {error}.") from error
        except httpx.HTTPError as error:
            raise EarmarkError(f"The connection broke ({error}). Try again.") from error

    def _ask(self, source: Source) -> Groups:
        kind = None
        with closing(self._post(source)) as response:
            if response.headers.get("content-type", "").startswith(MEDIA_TYPES["ndjson"]):
                for kind, documents in read_ndjson(_lines(response)):
                    self._check_stopped()
                    if "detail" in documents[0]:
                        raise EarmarkError(documents[0]["detail"], code=documents[0].get("code"))
                    yield kind, documents
        if kind != "summary":
            raise EarmarkError(f"{self._client.base_url} did not finish its answer. Try again.")

    def _post(self, source: Source, attempt: int = 1) -> httpx.Response:
        try:
            with source.path.open("rb") as file:
                request = self._client.build_request(
                    "POST", "/classify", params=self._query, content=file
                )
                return self._client.send(request, stream=True)
        except Busy as busy:
            if attempt == ATTEMPTS:
                raise Unavailable(f"Gave up after {ATTEMPTS} attempts. {busy}") from busy
            self._check_stopped(min(busy.wait_seconds * attempt, MAX_WAIT_SECONDS))
        return self._post(source, attempt + 1)


@contextmanager
def server_engine(
    task: Task, url: str, key: str | None, reference: str | None, jobs: int | None
) -> Iterator[Server]:
    with connect(url, key) as client:
        registry = RemoteAdmin(client)
        version = registry.resolve(reference or registry.default_model())
        yield Server(task, client, version, jobs or JOBS)
