"""Classifying on a server. It answers in ndjson, which keeps a long request alive at a proxy."""

import os
import threading
from concurrent.futures import CancelledError
from contextlib import closing

import httpx

from earmark.batch.documents import Groups, read_ndjson
from earmark.batch.sources import Source
from earmark.client import Busy
from earmark.errors import EarmarkError, Unavailable
from earmark.formats.exports import MEDIA_TYPES
from earmark.inference.options import Options

JOBS = 4
ATTEMPTS = 8
MAX_WAIT_SECONDS = 60


class Server:
    def __init__(self, client: httpx.Client, reference: str, options: Options) -> None:
        self.stopped = threading.Event()  # ends the wait for a busy server
        self._client = client
        query = options.model_dump(mode="json", exclude_defaults=True)
        self._query = {**query, "model": reference, "format": "ndjson"}

    def classify(self, source: Source) -> Groups:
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
            if self.stopped.wait(min(busy.wait_seconds * attempt, MAX_WAIT_SECONDS)):
                raise CancelledError from None
        return self._post(source, attempt + 1)
