"""`POST /classify`. It is plain ASGI: a framework's handler would cost as much as the decoding."""

import asyncio
from typing import BinaryIO

from starlette.types import Message, Receive, Scope, Send

from earmark.api.access import Access
from earmark.api.problems import client_gone, problem_line
from earmark.api.queries import ClassifyQuery, parse_query
from earmark.api.uploads import Upload, stalled
from earmark.api.waiting import in_thread, model_for
from earmark.formats.exports import MEDIA_TYPES
from earmark.inference.events import event_thresholds
from earmark.serving.jobs import Chunks, Job, export_file
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service


class Classify:
    def __init__(self, service: Service, access: Access) -> None:
        self.service, self._access = service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, max_bytes = self.service, self.service.settings.max_upload_bytes
        await self._access.require_user(scope)
        query = self.query(scope)
        with service.requests:
            model = await model_for(service.pool, query.model)
            scope["state"]["model"] = model.id
            if query.label or query.threshold:  # a misspelt class should not cost a whole upload
                event_thresholds(model.bundle.manifest, query)
            async with Upload(service, max_bytes, "EARMARK_MAX_UPLOAD_BYTES") as upload:
                job = Job(self.work(await upload.read(scope, receive), model, query))
                watcher = asyncio.create_task(_cancel_on_disconnect(receive, job))
                try:
                    await self._answer(job, query, scope, send)
                finally:
                    watcher.cancel()

    def query(self, scope: Scope) -> ClassifyQuery:
        query: ClassifyQuery = parse_query(ClassifyQuery, scope["query_string"])
        return query

    def work(self, file: BinaryIO, model: LoadedModel, query: ClassifyQuery) -> Chunks:
        return export_file(self.service, file, model, query, query.format)

    async def _answer(self, job: Job, query: ClassifyQuery, scope: Scope, send: Send) -> None:
        """The status waits for the first bytes, so a refusal is never a 200."""
        body = b""
        while not body and not job.finished:
            body = await self._slice(job)
        headers = [(b"content-type", MEDIA_TYPES[query.format].encode())]
        if job.finished:
            headers.append((b"content-length", b"%d" % len(body)))
        else:
            headers.append((b"x-accel-buffering", b"no"))  # asks a proxy to pass lines on at once
        await self._send(
            job, send, {"type": "http.response.start", "status": 200, "headers": headers}
        )
        while not job.finished:
            if body:
                message = {"type": "http.response.body", "body": body, "more_body": True}
                await self._send(job, send, message)
            try:
                body = await self._slice(job)
            except Exception as error:
                if query.format != "ndjson":
                    raise
                body = problem_line(error, scope)
        await self._send(job, send, {"type": "http.response.body", "body": body})

    async def _slice(self, job: Job) -> bytes:
        body = await in_thread(self.service.threads, job.run_slice)
        if job.cancelled and job.finished:
            raise client_gone()
        return body

    async def _send(self, job: Job, send: Send, message: Message) -> None:
        seconds = self.service.settings.stall_seconds
        try:
            async with asyncio.timeout(seconds):
                await send(message)
        except TimeoutError:
            job.cancelled = True
            await in_thread(self.service.threads, job.run_slice)
            raise stalled(seconds, "read nothing") from None


async def _cancel_on_disconnect(receive: Receive, job: Job) -> None:
    await receive()  # once the body is read, nothing else can come
    job.cancelled = True
