"""Classifying on a server. It answers in ndjson, which keeps a long request alive at a proxy."""

import os
from contextlib import closing

import httpx

from earmark.batch.documents import Classification, Groups, read_ndjson
from earmark.batch.sources import Source
from earmark.batch.workers import Chunks, Warnings, Workers
from earmark.client import Busy
from earmark.errors import EarmarkError, Unavailable
from earmark.formats.exports import MEDIA_TYPES

JOBS = 4
ATTEMPTS = 8
MAX_WAIT_SECONDS = 60


class Server(Workers):
    def __init__(self, task: Classification, client: httpx.Client, model: str, jobs: int | None):
        super().__init__(self._on_server, jobs or JOBS)
        self._task, self._client = task, client
        query = task.options.model_dump(mode="json", exclude_defaults=True)
        self._query = {**query, "model": model, "format": "ndjson"}

    def _on_server(self, source: Source, warnings: Warnings) -> Chunks:
        return self._task.write(self._ask(source), source, warnings)

    def _ask(self, source: Source) -> Groups:
        kind = None
        try:
            with closing(self._post(source)) as response:
                if response.headers.get("content-type", "").startswith(MEDIA_TYPES["ndjson"]):
                    for kind, documents in read_ndjson(response.iter_bytes()):
                        if "detail" in (first := documents[0]):
                            raise EarmarkError(first["detail"], code=first.get("code"))
                        yield kind, documents
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(f"{self._client.base_url} cannot be reached: {error}.") from error
        except httpx.HTTPError as error:
            raise EarmarkError(f"The connection broke ({error}). Try again.") from error
        if kind != "summary":
            raise EarmarkError(f"{self._client.base_url} did not finish its answer. Try again.")

    def _post(self, source: Source, attempt: int = 1) -> httpx.Response:
        name = os.fsencode(source.path.name).decode(errors="replace")  # it may hold the start time
        try:
            with source.open() as file:
                files = {"file": (name, file, "application/octet-stream")}
                request = self._client.build_request(
                    "POST", "/classify", params=self._query, files=files
                )
                return self._client.send(request, stream=True)
        except Busy as busy:
            if attempt == ATTEMPTS:
                raise Unavailable(f"Gave up after {ATTEMPTS} attempts. {busy}") from busy
            self._check_stopped(min(busy.wait_seconds * attempt, MAX_WAIT_SECONDS))
        return self._post(source, attempt + 1)
