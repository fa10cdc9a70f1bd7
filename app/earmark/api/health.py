"""Probes, status and metrics. None of them takes a slot, so they answer under any load."""

import asyncio
import time
from functools import partial

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from earmark.api.routing import TheService, UserRoute
from earmark.api.waiting import in_thread
from earmark.errors import Unavailable
from earmark.serving import metrics
from earmark.serving.service import Service

TRUSTED_SECONDS = 5  # for this long, a batch that succeeded shows that inference is running
TRIAL_SECONDS = 5

probes = APIRouter(tags=["Probes"])
router = APIRouter(route_class=UserRoute, tags=["Operations"])


class Readiness:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._trial: asyncio.Future[None] | None = None

    async def check(self) -> None:
        """Raises `Unavailable` unless the default model is warm and the device is scoring."""
        service = self._service
        model = service.pool.default.pick()
        if time.monotonic() - service.batcher.succeeded_at < TRUSTED_SECONDS:
            return
        if self._trial is None or self._trial.done():  # a hung one must not be joined by more
            self._trial = in_thread(service.threads, partial(service.try_inference, model))
        try:
            await asyncio.wait_for(asyncio.shield(self._trial), TRIAL_SECONDS)
        except TimeoutError:
            raise Unavailable(
                "Inference has stopped. Restart the server.", code="inference_failed"
            ) from None


class Ok(BaseModel):
    status: str = "ok"


class Loaded(BaseModel):
    name: str
    version: int


class Failed(Loaded):
    detail: str


class Status(BaseModel):
    """Of the process that answered."""

    ready: bool
    device: str
    default: str
    registry_up: bool = Field(description="If not, the last known aliases and keys stand")
    loaded: list[Loaded]
    failures: list[Failed] = Field(description="Versions that should be loaded, and why not")


@probes.get("/healthz")
@probes.head("/healthz", include_in_schema=False)
async def check_health() -> Ok:
    """The process answers."""
    return Ok()


@probes.get("/readyz")
@probes.head("/readyz", include_in_schema=False)
async def check_readiness(request: Request) -> Ok:
    """The default model is warm and inference is running."""
    await request.app.state.readiness.check()
    return Ok()


@router.get("/status")
async def get_status(request: Request, service: TheService) -> Status:
    """What is loaded, and what failed to load."""
    try:
        await request.app.state.readiness.check()
        ready = True
    except Unavailable:
        ready = False
    pool = service.pool
    return Status(
        ready=ready,
        device=service.device,
        default=pool.default.reference,
        registry_up=pool.is_current,
        loaded=[Loaded(name=name, version=version) for name, version in pool.loaded()],
        failures=[
            Failed(name=version.name, version=version.version, detail=failure.detail)
            for version, failure in pool.failures().items()
        ],
    )


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def get_metrics() -> Response:
    """In Prometheus's text format."""
    return Response(await asyncio.to_thread(metrics.exposition), media_type=CONTENT_TYPE_LATEST)
