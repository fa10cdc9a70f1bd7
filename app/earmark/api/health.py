"""Probes, status and metrics. None of them takes a slot, so they answer under any load."""

import asyncio
import time
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from earmark.api.routing import TheService, UserRoute
from earmark.errors import Forbidden, Unavailable
from earmark.runtime.scoring import Scores
from earmark.serving.service import Service
from earmark.serving.state import PoolState

TRUSTED_SECONDS = 5  # for this long, a batch that succeeded shows that inference is running
TRIAL_SECONDS = 5

probes = APIRouter(tags=["Probes"])
router = APIRouter(route_class=UserRoute, tags=["Operations"])


class Readiness:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._trial: asyncio.Future[Scores] | None = None

    async def check(self) -> None:
        """Raises `Unavailable` unless the default model is warm and the device is scoring."""
        service = self._service
        if service.failure.done():
            raise Unavailable(f"Stopping. {service.failure.result()}", code="stopping")
        model = service.pool.default.pick()
        if time.monotonic() - service.batcher.succeeded_at < TRUSTED_SECONDS:
            return
        if self._trial is None or self._trial.done():  # a hung one must not be joined by more
            self._trial = asyncio.wrap_future(service.try_inference(model))
        try:
            await asyncio.wait_for(asyncio.shield(self._trial), TRIAL_SECONDS)
        except TimeoutError:
            raise Unavailable(
                "Inference has stopped. Restart the server.", code="inference_failed"
            ) from None


class Ok(BaseModel):
    status: str = "ok"


class Named(BaseModel):
    name: str
    version: int


class Loaded(Named):
    device: str = Field(description="Where it runs, which may be the CPU on a server with a GPU")
    precision: Literal["float32", "int8"] = Field(description="The arithmetic that it runs in")


class Failed(Named):
    detail: str


class Status(BaseModel):
    """Of the whole server. A version is listed if any worker has loaded it, or has failed to."""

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
    pool, key = service.pool, request.scope["state"].get("api_key")
    state = PoolState.join(await asyncio.to_thread(request.app.state.pool_states))

    def is_shown(name: str) -> bool:
        return not key or key.may_use(name)

    return Status(
        ready=ready,
        device=service.device,
        default=pool.default.reference,
        registry_up=state.registry_up,
        loaded=[
            Loaded(name=name, version=version, device=device, precision=precision)
            for (name, version), (device, precision) in state.loaded.items()
            if is_shown(name)
        ],
        failures=[
            Failed(name=name, version=version, detail=detail)
            for (name, version), detail in state.failures.items()
            if is_shown(name)
        ],
    )


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def get_metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    if (key := request.scope["state"].get("api_key")) and key.models is not None:
        raise Forbidden(
            "Metrics cover every model, and this key is limited to some. Use another key.",
            code="model_not_allowed",
        )
    text = await asyncio.to_thread(generate_latest, request.app.state.metrics)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
