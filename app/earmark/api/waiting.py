"""Where the event loop waits for the threads of `earmark.serving`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from earmark.errors import NotFound
from earmark.serving import metrics
from earmark.serving.model import LoadedModel
from earmark.serving.pool import Pool
from earmark.serving.threads import Threads

T = TypeVar("T")

REFRESH_SECONDS = 1
LOAD_SECONDS = 60

_queue_depth = metrics.QUEUE_DEPTH.labels("thread")


def in_thread(threads: Threads, function: Callable[[], T]) -> asyncio.Future[T]:
    loop = asyncio.get_running_loop()
    # Taken out on delivery: a traceback leads back here, and a cycle would keep the upload.
    waiting: list[asyncio.Future[T]] = [loop.create_future()]

    def deliver(result: Any, error: Exception | None) -> None:
        if (future := waiting.pop()).cancelled():
            return
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def task() -> None:
        _queue_depth.dec()
        try:
            result = function()
        except Exception as error:
            loop.call_soon_threadsafe(deliver, None, error)
        else:
            loop.call_soon_threadsafe(deliver, result, None)

    _queue_depth.inc()
    threads.run(task)
    return waiting[0]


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
