"""Where the event loop waits for the threads of `earmark.serving`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import TypeVar

from earmark.errors import NotFound
from earmark.serving import metrics
from earmark.serving.model import LoadedModel
from earmark.serving.pool import Pool

T = TypeVar("T")

REFRESH_SECONDS = 1
LOAD_SECONDS = 60

_queue_depth = metrics.QUEUE_DEPTH.labels("thread")


def in_thread(threads: Executor, function: Callable[[], T]) -> asyncio.Future[T]:
    def task() -> T:
        _queue_depth.dec()
        return function()

    _queue_depth.inc()
    return asyncio.get_running_loop().run_in_executor(threads, task)


async def _wait(futures: list[Future[None]], seconds: float) -> None:
    if futures:
        await asyncio.wait([asyncio.wrap_future(each) for each in futures], timeout=seconds)


async def refresh(pool: Pool) -> None:
    """Catches up with the registry, so that a key or a model works the moment it is made."""
    if pool.is_current:
        await _wait([pool.refresh()], REFRESH_SECONDS)


async def follow(pool: Pool) -> None:
    """Waits until this process answers as the registry now says."""
    await _wait([pool.refresh()], REFRESH_SECONDS)
    await _wait(pool.loading(), LOAD_SECONDS)


async def model_for(pool: Pool, reference: str | None) -> LoadedModel:
    reference = reference or pool.default.reference
    try:
        route = pool.route(reference)
    except NotFound:
        await refresh(pool)
        route = pool.route(reference)
    if route.model is None and (loading := route.loading):
        await _wait([loading], LOAD_SECONDS)
    return route.pick()
