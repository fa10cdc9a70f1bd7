"""Where the event loop waits for the threads of `earmark.serving`."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from starlette.types import Scope

from earmark.errors import NotFound, Overloaded
from earmark.inference.results import ModelId
from earmark.registry.names import Reference
from earmark.serving.admission import NO_ROOM, Reason, Slot, Slots
from earmark.serving.jobs import Chunks, Job
from earmark.serving.model import LoadedModel
from earmark.serving.pool import Pool, Route
from earmark.serving.service import Service

REFRESH_SECONDS = 1
LOAD_SECONDS = 60
RETRY_SECONDS = 0.1
FOLLOW_SECONDS = 0.005


@asynccontextmanager
async def admitted(slots: Slots, scope: Scope) -> AsyncIterator[Slot]:
    """Holds a slot for the request's key, or else its address. Ending it interrupts the block."""
    key, address = scope["state"].get("key"), scope["client"] and scope["client"][0]
    reasons: list[Reason] = []

    def end(reason: Reason) -> None:
        if not reasons:
            reasons.append(reason)
            interruption.reschedule(0)

    slot = Slot(f"key {key}" if key else f"address {address}", end)
    slots.take(slot)
    try:
        async with asyncio.timeout(None) as interruption:
            yield slot
    except TimeoutError:
        if not interruption.expired():
            raise
        raise reasons[0]() from None
    finally:
        slots.release(slot)


@asynccontextmanager
async def running(job: Job, chunks: Chunks) -> AsyncIterator[None]:
    job.start(chunks)
    try:
        yield
    finally:
        if not job.finished:
            await asyncio.to_thread(job.close)


async def next_bytes(job: Job) -> bytes:
    """Waits until there is something to send, or the job is finished."""
    while not (ready := await asyncio.wrap_future(job.next_bytes())) and not job.finished:
        while job.is_in_line:
            await asyncio.sleep(RETRY_SECONDS)
    return ready


async def _wait(future: Future[None], seconds: float) -> None:
    await asyncio.wait([asyncio.wrap_future(future)], timeout=seconds)


async def refresh(pool: Pool) -> None:
    """Catches up with the registry, so that a key or a model works the moment it is made."""
    if pool.is_current:
        await _wait(pool.refresh(), REFRESH_SECONDS)


async def follow(service: Service) -> None:
    """Waits until every worker answers as the registry now says."""
    began, workers = time.monotonic(), service.shared.workers
    service.pool.refresh()
    while any(worker.ticked_at and worker.followed_at < began for worker in workers):
        if time.monotonic() - began > LOAD_SECONDS:
            break
        await asyncio.sleep(FOLLOW_SECONDS)


async def model_for(
    service: Service, scope: Scope, slot: Slot, reference: str | None, room_seconds: float = 0
) -> LoadedModel:
    """`room_seconds` is how long to wait while other versions take up all the room in memory."""
    pool = service.pool
    reference = reference or pool.default.reference
    if key := scope["state"].get("api_key"):
        key.check_use(Reference.parse(reference).name)
    if reference == pool.default.reference and pool.default.model:
        route = pool.default
    else:
        route = await _route(service, slot, reference, time.monotonic() + room_seconds)
    model = route.pick()
    scope["state"]["model"] = slot.model = model.id
    return model


async def _route(service: Service, slot: Slot, reference: str, deadline: float) -> Route:
    pool, admission = service.pool, service.admission
    try:
        version = pool.snapshot.resolve(reference)
    except NotFound:
        await refresh(pool)
        version = pool.snapshot.resolve(reference)
    wanted, default = ModelId(version.name, version.version), {m.id for m in pool.default.models()}
    while not admission.reserve(slot, wanted, default):
        if time.monotonic() >= deadline:
            raise Overloaded(NO_ROOM)
        await asyncio.sleep(RETRY_SECONDS)
    route = pool.route(reference)
    if route.model is None and (loading := route.loading):
        await _wait(loading, LOAD_SECONDS)
    return route
