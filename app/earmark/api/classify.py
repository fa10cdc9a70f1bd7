"""`POST /classify`. It is plain ASGI: a framework's handler would cost as much as the decoding."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from earmark.api.access import Access
from earmark.api.problems import client_gone, problem_line
from earmark.api.queries import ClassifyQuery, parse_query
from earmark.api.uploads import Upload, stalled
from earmark.api.waiting import admitted, model_for, next_bytes, running
from earmark.formats.exports import MEDIA_TYPES
from earmark.inference.labels import Labeller
from earmark.serving.admission import Slot
from earmark.serving.files import UploadedFile, export_file
from earmark.serving.jobs import Chunks, Job
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service

MIN_BYTES_PER_SECOND = 8000  # a slower client lags, which matters only once all slots are taken
ROOM_SECONDS = 10  # for a version, while others fill the memory
LAST_LINE_SECONDS = 3


class Classify:
    media_types: Mapping[Any, str] = MEDIA_TYPES

    def __init__(self, service: Service, access: Access) -> None:
        self.service, self._access = service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._access.require_user(scope)
        query, max_bytes = self.query(scope), self.service.settings.max_upload_bytes
        async with Upload(self.service, max_bytes, "EARMARK_MAX_UPLOAD_BYTES") as upload:
            try:
                async with admitted(self.service.admission.requests, scope) as slot:
                    client = _Client(slot, receive, send, self.service.settings.stall_seconds)
                    await self._classify(scope, client, upload, query)
            except Exception as error:
                if query.format != "ndjson" or "status" not in scope["state"]:
                    raise
                line = problem_line(error, scope)  # the answer has begun
                with suppress(TimeoutError):
                    async with asyncio.timeout(LAST_LINE_SECONDS):
                        await send({"type": "http.response.body", "body": line})

    def query(self, scope: Scope) -> ClassifyQuery:
        query: ClassifyQuery = parse_query(ClassifyQuery, scope["query_string"])
        return query

    def work(
        self, job: Job, file: UploadedFile, model: LoadedModel, query: ClassifyQuery
    ) -> Chunks:
        return export_file(self.service, job, file, model, query, query.format)

    async def _classify(
        self, scope: Scope, client: "_Client", upload: Upload, query: ClassifyQuery
    ) -> None:
        model = await model_for(self.service, scope, client.slot, query.model, ROOM_SECONDS)
        if query.label or query.exclude or query.threshold:  # a typo should not cost an upload
            Labeller(model.bundle.manifest, query)
        content = await upload.read(scope, client.receive)
        file = UploadedFile(content, upload.name, self.service.shadows.begin(query.model))
        job = self.service.new_job(client.slot.client, model)
        async with running(job, self.work(job, file, model, query)):
            watcher = asyncio.create_task(client.end_on_disconnect())
            try:
                await _answer(job, self.media_types[query.format], client)
            finally:
                watcher.cancel()
        self.service.shadows.compare_later(file.clip)


async def _answer(job: Job, media_type: str, client: "_Client") -> None:
    """The status waits for the first bytes, so a refusal is never a 200."""
    body = await next_bytes(job)
    headers = [(b"content-type", media_type.encode())]
    if job.finished:
        headers.append((b"content-length", b"%d" % len(body)))
    else:
        headers.append((b"x-accel-buffering", b"no"))  # asks a proxy to pass lines on at once
    await client.send({"type": "http.response.start", "status": 200, "headers": headers})
    while not job.finished:
        await client.send({"type": "http.response.body", "body": body, "more_body": True})
        body = await next_bytes(job)
    await client.send({"type": "http.response.body", "body": body})


class _Client:
    """The connection, with an account of how long its slot has waited for it."""

    def __init__(self, slot: Slot, receive: Receive, send: Send, stall_seconds: float) -> None:
        self.slot, self._receive, self._send = slot, receive, send
        self._stalled = partial(stalled, stall_seconds)

    async def receive(self) -> Message:
        with self.slot.waiting(partial(self._stalled, "sent nothing")):
            message = await self._receive()
        self._count(message)
        return message

    async def send(self, message: Message) -> None:
        with self.slot.waiting(partial(self._stalled, "read nothing")):
            await self._send(message)
        self._count(message)

    async def end_on_disconnect(self) -> None:
        await self._receive()  # once the body is read, nothing else can come
        self.slot.end(client_gone)

    def _count(self, message: Message) -> None:
        self.slot.progressed(len(message.get("body", b"")) / MIN_BYTES_PER_SECOND)
