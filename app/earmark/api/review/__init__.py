"""The review page, served to one person on this machine. Its files are beside this one."""

import io
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel

from earmark.api import console
from earmark.api.problems import status_of
from earmark.batch.detections import Detection
from earmark.batch.review import Review, Verdict, clip_file
from earmark.batch.sources import display
from earmark.errors import Conflict, EarmarkError, Forbidden, NotFound
from earmark.inference.spectrogram import Analyser

HOST = "127.0.0.1"
OWN_FILES = (path for path in Path(__file__).parent.iterdir() if path.suffix in console.MEDIA_TYPES)
FILES = {path.name: path for path in OWN_FILES} | {
    f"console/{name}": path for name, path in console.FILES.items() if path.suffix != ".html"
}
HEADERS = {
    "Content-Security-Policy": console.PAGE_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
STEP_SECONDS, BANDS = 0.016, 128
MAX_STEPS = 1200


class Decision(BaseModel):
    id: str  # of the detection that the page shows
    verdict: Verdict
    label: str = ""


class Page:
    """Its address holds a secret, so neither another site nor another user here can reach it."""

    def __init__(self, review: Review, wanted_precision: float, listener: socket.socket) -> None:
        self._review, self._wanted, self._listener = review, wanted_precision, listener
        self._port, secret = listener.getsockname()[1], secrets.token_urlsafe(16)
        self.url = f"http://{HOST}:{self._port}/{secret}/"

        # The routes are `async` and never wait, so one runs at a time and the review needs no lock.
        routes = APIRouter(prefix=f"/{secret}")
        routes.get("/state")(self._state)
        routes.get("/audio")(self._audio)
        routes.post("/verdict")(self._decide)
        routes.post("/undo")(self._undo)
        routes.get("/{name:path}")(_file)
        app = FastAPI(openapi_url=None)
        app.include_router(routes)
        app.middleware("http")(self._guard)
        config = uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=1)
        self.server = uvicorn.Server(config)

    def serve(self) -> None:
        self.server.run([self._listener])

    async def _guard(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        host = request.headers.get("host", "")
        try:
            if host.partition(":")[0] not in (HOST, "localhost"):  # a tunnel may change the port
                raise Forbidden("The review answers only at the address that it printed.")
            if request.headers.get("origin", f"http://{host}") != f"http://{host}":
                raise Forbidden("Only the review's own page may ask this.")
            response = await answer(request)
        except EarmarkError as error:
            response = JSONResponse({"detail": str(error)}, status_of(error))
        except OSError as error:
            detail = f"The dataset cannot be read or written: {error.strerror}."
            response = JSONResponse({"detail": detail}, 503)
        response.headers.update(HEADERS)
        return response

    async def _state(self) -> dict[str, Any]:
        review = self._review
        return {
            "dataset": display(review.verdicts.folder),
            "total": len(review.chosen),
            "waiting": len(review.waiting),
            "can_undo": review.can_undo,
            "labels": review.labels,
            "scored_by": review.verdicts.detections.scored_by,
            "wanted_precision": self._wanted,
            "classes": review.verdicts.precisions(self._wanted),
            "detection": self._describe(review.waiting[0]) if review.waiting else None,
        }

    async def _audio(self, id: str) -> Response:
        path = self._review.heard(self._shown(id)).path
        return Response(path.read_bytes(), media_type="audio/wav")

    async def _decide(self, decision: Decision) -> dict[str, Any]:
        self._shown(decision.id)
        self._review.decide(decision.verdict, decision.label)
        return await self._state()

    async def _undo(self) -> dict[str, Any]:
        if self._review.can_undo:
            self._review.undo()
        return await self._state()

    def _shown(self, id: str) -> Detection:
        """So a verdict from a second tab never lands on a detection that nobody has heard."""
        if not self._review.waiting or clip_file(self._review.waiting[0]) != id:
            raise Conflict("The review has moved on, perhaps in another tab. Reload this page.")
        return self._review.waiting[0]

    def _describe(self, detection: Detection) -> dict[str, Any]:
        heard = self._review.heard(detection)
        samples, rate = soundfile.read(io.BytesIO(heard.path.read_bytes()), dtype="float32")
        seconds = len(samples) / rate
        analyser = Analyser(rate, max(STEP_SECONDS, seconds / MAX_STEPS), BANDS)
        decibels = 10 * np.log10(np.maximum(analyser.push(samples, last=True).powers, 1e-16))
        levels = np.rint(decibels).astype(int).tolist()
        return detection._asdict() | {
            "id": clip_file(detection),
            "recording": display(detection.recording),
            "heard": {"start": heard.start, "seconds": seconds},
            "spectrum": {"step": analyser.step, "bands": analyser.band_edges, "levels": levels},
        }


async def _file(name: str) -> FileResponse:
    if not (path := FILES.get(name or "index.html")):
        raise NotFound("The review has no such file.")
    return FileResponse(path, media_type=console.MEDIA_TYPES[path.suffix])
