"""Bounds on a request's head. uvicorn's parser has none, on its size or on its time."""

import asyncio
import re
import secrets
from typing import Self

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from earmark.serving import metrics

MAX_HEAD_BYTES = 1 << 16
MAX_PIPELINED = 32
OFFERS_HTTP2 = re.compile(rb"\r\nupgrade: *h2c[^\r]*", re.IGNORECASE)


class HttpProtocol(HttpToolsProtocol):
    stall_seconds: float
    _deadline: asyncio.TimerHandle | None = None
    _head_bytes = 0  # since the last head or piece of a body; trailers count too

    @classmethod
    def waiting(cls, seconds: float) -> type[Self]:
        return type(cls.__name__, (cls,), {"stall_seconds": seconds})

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_idle and (offer := OFFERS_HTTP2.search(data, 0, data.find(b"\r\n\r\n") + 1)):
            # Java's client offers this by default, and httptools would then drop the body.
            data = data[: offer.start()] + data[offer.end() :]
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse_large_head()
        elif self._is_idle and self.transport.get_protocol() is self:
            self._expect_head()

    def on_headers_complete(self) -> None:
        self._cancel_deadline()
        self._head_bytes = 0
        if len(self.url) + sum(len(name + value) for name, value in self.headers) > MAX_HEAD_BYTES:
            self._refuse_large_head()
        elif len(self.pipeline) >= MAX_PIPELINED:
            self.transport.abort()
        if self.transport.is_closing():
            raise ConnectionAbortedError  # stops the parser
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _expect_head(self) -> None:
        """The time is for the whole head, so sending a byte now and then does not renew it."""
        self._deadline = self._deadline or self.loop.call_later(self.stall_seconds, self._time_out)

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _time_out(self) -> None:
        if self._head_bytes:
            detail = f"The headers took over {self.stall_seconds:g} s (EARMARK_STALL_SECONDS)."
            self._refuse(408, "Request Timeout", "stalled", detail)
        self.transport.close()

    def _refuse_large_head(self) -> None:
        detail = f"The URL and headers are past the limit of {MAX_HEAD_BYTES:,} bytes."
        self._refuse(431, "Request Header Fields Too Large", "header_limit", detail)

    def _refuse(self, status: int, title: str, code: str, detail: str) -> None:
        if self._is_idle and not self.transport.is_closing():
            metrics.REQUESTS.labels("other", status, "", "").inc()
            request_id = secrets.token_hex(8)
            problem = {"type": "about:blank", "title": title, "status": status, "code": code}
            body = orjson.dumps(problem | {"detail": detail, "request_id": request_id})
            head = (
                f"HTTP/1.1 {status} {title}\r\nconnection: close\r\nx-request-id: {request_id}\r\n"
                f"content-type: application/problem+json\r\ncontent-length: {len(body)}\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
