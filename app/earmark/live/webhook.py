"""Posting reports to a URL, in order. The headers are those of Standard Webhooks."""

import base64
import hmac
import threading
import time
import uuid
from collections import deque

import httpx
import orjson

from earmark.errors import InvalidInput
from earmark.live.reader import BackOff
from earmark.live.reports import FLUSH_SECONDS, QUEUED_REPORTS, Drops, Report, Warn
from earmark.live.sources import check_url

TIMEOUT_SECONDS = 10
TRY_LATER = {408, 429, 502, 503, 504}
ATTEMPTS = 5  # for any other 5xx, which this very report may cause


class Webhook:
    """A full queue loses its oldest report, so that a receiver that is back hears the latest."""

    def __init__(self, url: str, secret: str | None, warn: Warn) -> None:
        check_url(url, "--webhook", ("http", "https"))
        self._url, self._key, self._warn = url, _signing_key(secret), warn
        self._drops = Drops("The webhook", warn)
        self._queue = deque[bytes]()
        self._is_sending = False
        self._changed, self._closed = threading.Condition(), threading.Event()
        threading.Thread(target=self._send_all, daemon=True).start()

    def tell(self, report: Report) -> None:
        with self._changed:
            if len(self._queue) == QUEUED_REPORTS:
                self._queue.popleft()
                self._drops.add("is too far behind")
            self._queue.append(orjson.dumps(report))
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._queue or self._is_sending), FLUSH_SECONDS)
            self._drops.close(len(self._queue) + self._is_sending)
            self._closed.set()
            self._changed.notify_all()

    def _send_all(self) -> None:
        with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
            while body := self._next():
                self._send(client, body)

    def _next(self) -> bytes | None:
        with self._changed:
            self._is_sending = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._queue or self._closed.is_set())
            self._is_sending = not self._closed.is_set()
            return self._queue.popleft() if self._is_sending else None

    def _send(self, client: httpx.Client, body: bytes) -> None:
        id, back_off, failures, trouble = f"msg_{uuid.uuid4().hex}", BackOff(), 0, ""
        while not self._closed.is_set():
            before, headers = trouble, self._headers(id, body)
            try:
                # Streamed, so that an endless answer is never read.
                with client.stream("POST", self._url, content=body, headers=headers) as response:
                    status = response.status_code
            except (httpx.HTTPError, httpx.InvalidURL) as error:  # its text may hold the URL
                trouble = f"cannot be reached ({type(error).__name__})"
            else:
                if response.is_success:
                    return
                trouble = f"answered {status}"
                failures += status not in TRY_LATER
                if failures == ATTEMPTS or (status < 500 and status not in TRY_LATER):
                    with self._changed:
                        self._drops.add(trouble)
                    return
            if trouble != before:
                self._warn(f"The webhook {trouble}. Trying again.")
            back_off.wait(self._closed)

    def _headers(self, id: str, body: bytes) -> dict[str, str]:
        sent = str(int(time.time()))
        headers = {"Content-Type": "application/json", "Webhook-Id": id, "Webhook-Timestamp": sent}
        if self._key:
            digest = hmac.digest(self._key, f"{id}.{sent}.".encode() + body, "sha256")
            headers["Webhook-Signature"] = f"v1,{base64.b64encode(digest).decode()}"
        return headers


def _signing_key(secret: str | None) -> bytes:
    if not (secret := (secret or "").strip()).startswith("whsec_"):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        raise InvalidInput(
            "A webhook secret that begins with whsec_ must go on in base64."
        ) from None
