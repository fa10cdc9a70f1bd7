"""`WS /stream`: live PCM in, results out. One message is handled at a time, so a sender that is
faster than the model, or does not read its results, is held back by its own socket."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from starlette.types import Receive, Scope, Send

from earmark.api.access import Access
from earmark.api.problems import problem_line
from earmark.api.queries import StreamQuery, parse_query
from earmark.api.uploads import stalled
from earmark.api.waiting import admitted, model_for, next_bytes, running
from earmark.errors import InvalidInput, Unavailable
from earmark.serving.admission import Slot
from earmark.serving.jobs import Chunks, Job
from earmark.serving.live import LiveStream
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service

logger = logging.getLogger(__name__)

SUBPROTOCOL = "earmark"
MIN_PACE = 0.5  # of real time; a slower stream lags, which matters only once all slots are taken
NORMAL, REFUSED, FAILED, RECONNECT, TRY_LATER = 1000, 1008, 1011, 1012, 1013
CLOSE_CODES = {429: TRY_LATER, 500: FAILED, 503: TRY_LATER}


class Stream:
    def __init__(self, service: Service, access: Access) -> None:
        self._service, self._access = service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()  # websocket.connect
        self._access.check_origin(scope)
        socket = _Socket(scope, receive, send, self._service.settings.stall_seconds)
        with suppress(ConnectionError):
            try:
                await self._serve(scope, socket)
            except ConnectionError:
                raise
            except Exception as error:
                # A browser hides a refused handshake from its page, so it is told in a message.
                if not socket.accepted and b"origin" not in scope["state"]["headers"]:
                    raise
                await socket.accept()
                await socket.send(problem_line(error, scope))
                await socket.close(CLOSE_CODES.get(scope["state"]["status"], REFUSED))

    async def _serve(self, scope: Scope, socket: "_Socket") -> None:
        await self._access.require_user(scope)
        query = parse_query(StreamQuery, scope["query_string"])
        service = self._service
        reference = query.model or service.pool.default.reference
        async with admitted(service.admission.streams, scope) as slot:
            live = LiveStream(
                service,
                await model_for(service, scope, slot, reference),
                reference,
                query,
                query.sample_rate,
                query.encoding,
            )
            job = service.new_job(slot.client, live.model)
            service.admission.end_outdated_streams()
            await socket.accept()
            sent_nothing = partial(stalled, service.settings.stall_seconds, "sent nothing")
            while True:
                began, seconds = time.monotonic(), live.seconds
                with slot.waiting(sent_nothing):
                    data = await socket.receive()
                job.usage.rest(time.monotonic() - began)
                if isinstance(data, str):
                    break
                is_due = live.add(data)
                slot.progressed((live.seconds - seconds) / MIN_PACE)
                if not is_due:
                    continue
                if query.follow:
                    job = await self._follow(scope, socket, slot, job, live)
                elif self._was_rolled_back(reference, live.model):
                    await socket.close(RECONNECT, "Its version was rolled back. Connect again.")
                    return
                await self._run(scope, socket, slot, job, live.advance())
                if live.is_silent and not slot.is_silent:
                    request_id = scope["state"]["request_id"]
                    logger.warning("Stream %s, of %s, has no signal", request_id, slot.client)
                slot.is_silent = live.is_silent
            if data.strip().lower() != "end":
                raise InvalidInput(
                    "The only text message is `end`. Send audio as binary messages.",
                    code="invalid_message",
                )
            await self._run(scope, socket, slot, job, live.finish())
        await socket.close(NORMAL)

    def _was_rolled_back(self, reference: str, model: LoadedModel) -> bool:
        """Not before the good version has taken over here, or the client would get this again."""
        pool = self._service.pool
        is_withdrawn = pool.snapshot.was_rolled_back(reference, model.id.version)
        return is_withdrawn and pool.has_left(reference, model)

    async def _follow(
        self, scope: Scope, socket: "_Socket", slot: Slot, job: Job, live: LiveStream
    ) -> Job:
        """Moves the stream if its alias has moved. Returns the job to go on with."""
        service, reference = self._service, live.reference
        if not service.pool.has_left(reference, live.model):
            return job
        try:
            model = await model_for(service, scope, slot, reference)
        except Unavailable:  # as requests do, it stays until the new version has loaded
            slot.model = live.model.id
            return job
        await self._run(scope, socket, slot, job, live.leave_version())
        with slot.waiting():
            await socket.send(live.move_to(model))
        service.admission.end_outdated_streams()
        return service.new_job(slot.client, model)

    async def _run(
        self, scope: Scope, socket: "_Socket", slot: Slot, job: Job, chunks: Chunks
    ) -> None:
        await self._access.require_user(scope)  # a stream may outlast its key
        async with running(job, chunks):
            while not job.finished:
                lines = await next_bytes(job)
                with slot.waiting():
                    await socket.send(lines)


class _Socket:
    """Raises `ConnectionError` once the client has gone, or has stopped reading."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, stall_seconds: float) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._stall_seconds = stall_seconds
        self.accepted = False

    async def accept(self) -> None:
        if not self.accepted:
            self.accepted = True
            # A browser hangs up unless one of the subprotocols that it offered is chosen.
            offered = self._scope["subprotocols"]
            chosen = SUBPROTOCOL if SUBPROTOCOL in offered else next(iter(offered), None)
            model = self._scope["state"].get("model")
            headers = [(b"x-model", f"{model.name}:{model.version}".encode())] if model else []
            await self._post(type="websocket.accept", subprotocol=chosen, headers=headers)

    async def receive(self) -> bytes | str:
        message = await self._receive()
        if message["type"] == "websocket.disconnect":
            raise ConnectionError
        return message.get("text") or message.get("bytes") or b""

    async def send(self, lines: bytes) -> None:
        for line in lines.splitlines():
            await self._post(type="websocket.send", text=line.decode())

    async def close(self, code: int, reason: str = "") -> None:
        await self._post(type="websocket.close", code=code, reason=reason)

    async def _post(self, **message: object) -> None:
        try:
            async with asyncio.timeout(self._stall_seconds):
                await self._send(message)
        except (OSError, RuntimeError) as error:  # uvicorn raises the latter once it has closed
            raise ConnectionError from error
