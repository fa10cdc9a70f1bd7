"""What every request passes through: its id, its problem if it fails, its metrics and log line."""

import asyncio
import random
import re
import time
from contextlib import suppress
from functools import cache
from typing import Any

from prometheus_client import Counter, Histogram
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.api.logs import Log
from earmark.api.problems import problem_response
from earmark.api.uploads import declared_bytes
from earmark.errors import Unavailable
from earmark.inference.results import ModelId
from earmark.serving import metrics

REQUEST_ID = re.compile(rb"[\w.=:-]{1,128}")
# Only FastAPI's routes name themselves.
PLAIN_ROUTES = {"/classify", "/embed", "/huggingface", "/stream"}
QUIET_ROUTES = {"/healthz", "/readyz", "/metrics"}  # logged only when they fail
LINGER_SECONDS = 10


class RequestMiddleware:
    """Leaves `request_id` and `headers` (a dict of bytes) in the scope's state, and reads the
    `model`, `key`, `status`, `code` and `body_read` that the routes put there."""

    def __init__(self, app: ASGIApp, log: Log) -> None:
        self._app, self._log = app, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        began, state, answering = time.perf_counter(), scope["state"], False
        headers = state["headers"] = dict(scope["headers"])
        request_id = headers.get(b"x-request-id", b"")
        if not REQUEST_ID.fullmatch(request_id):
            request_id = b"%016x" % random.getrandbits(64)
        state["request_id"] = request_id.decode()

        async def send_with_id(message: Message) -> None:
            nonlocal answering
            if not answering:
                answering = True
                state.setdefault("status", message.get("status", 101))
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            response = problem_response(error, scope)
            has_body = b"transfer-encoding" in headers or declared_bytes(scope)
            if answering:  # uvicorn cuts the connection, so the client sees that it is incomplete
                return
            if scope["type"] == "http" and has_body and "body_read" not in state:
                await _refuse_upload(response, receive, send_with_id)
            else:
                await response(scope, receive, send_with_id)
        except asyncio.CancelledError:  # by uvicorn, once the time to drain is over
            stopping = Unavailable("The server is stopping. Try again.", code="stopping")
            response = problem_response(stopping, scope)
            if not answering:
                await response(scope, receive, send_with_id)
        finally:
            self._record(scope, time.perf_counter() - began)

    def _record(self, scope: Scope, seconds: float) -> None:
        state = scope["state"]
        route = getattr(scope.get("route"), "path", "other")
        if scope["path"] in PLAIN_ROUTES:
            route = scope["path"]
        status, model = state.get("status", 499), state.get("model")
        requests, latency = _series(route, status, model)
        requests.inc()
        if scope["type"] == "http":
            latency.observe(seconds)
        if status == 200 and route in QUIET_ROUTES:
            return
        fields: dict[str, Any] = {
            "method": scope.get("method", "WS"),
            "path": scope["path"][:200],
            "status": status,
            "ms": round(seconds * 1000, 2),
            "request_id": state["request_id"],
            "client": scope["client"] and scope["client"][0],
        }
        if model:
            fields["model"], fields["version"] = model
        for name in ("key", "code"):
            if name in state:
                fields[name] = state[name]
        self._log.request(fields)


@cache
def _series(route: str, status: int, model: ModelId | None) -> tuple[Counter, Histogram]:
    version = model or ("", "")
    return metrics.REQUESTS.labels(route, status, *version), metrics.LATENCY.labels(route, *version)


async def _refuse_upload(response: Response, receive: Receive, send: Send) -> None:
    """Answers at once, then hangs up on the rest of the body, but only after a moment: closing on
    a client that is still sending resets the connection, and it may never see the answer."""
    headers = [*response.raw_headers, (b"connection", b"close")]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})
