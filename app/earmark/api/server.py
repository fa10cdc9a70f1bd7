"""Running the application, in one process or in several that share a port."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from earmark.api.protocol import HttpProtocol
from earmark.cores import share_of_cores
from earmark.errors import Unavailable
from earmark.registry.names import Reference
from earmark.registry.registry import Registry
from earmark.runtime.runners import resolve_device
from earmark.settings import Settings

logger = logging.getLogger(__name__)

DESCRIPTORS = 65536
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, or it would reuse a connection as it closes


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    allow_more_descriptors()
    with _listen(host, port) as listener:
        # Connections inherit these. Closing one is not enough if its peer never takes the rest.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if sys.platform == "linux":
            patience_ms = min(round(2000 * settings.stall_seconds), 2**31 - 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience_ms)
        build = partial(_build, settings, listener.getsockname()[:2], workers)
        if workers == 1:
            # Having drained, uvicorn raises the signal again; a clean stop is not a failure.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            uvicorn.Server(_config(settings, build())).run([listener])
            return
        # What would stop every worker is reported here, once.
        Reference.parse(settings.default_model)
        resolve_device(settings.device)
        Registry.open(settings).close()
        with tempfile.TemporaryDirectory(prefix="earmark-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            os.environ.setdefault("OMP_NUM_THREADS", str(share_of_cores(workers)))  # numpy's BLAS
            config = _config(
                settings, build, factory=True, workers=workers, timeout_worker_healthcheck=20
            )
            Multiprocess(config, [listener]).run()


def allow_more_descriptors() -> None:
    """The usual soft limit is lower than what the slots allow."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, DESCRIPTORS)), hard))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]  # the rest repeats the address
        raise Unavailable(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --host or --port."
        ) from error


def _config(settings: Settings, app: Any, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=HttpProtocol,
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.drain_seconds,
        ws_per_message_deflate=False,  # audio hardly compresses, and each stream would pay for it
        ws_ping_timeout=settings.stall_seconds,
        **options,
    )


def _build(settings: Settings, address: tuple[str, int], processes: int) -> ASGIApp:
    # Imported here because metrics choose their storage on import, and the supervisor has none.
    from earmark.api.application import create_app
    from earmark.api.logs import Log
    from earmark.serving.service import Service

    log = Log(settings.log_level)
    log.start()
    service = Service(settings, processes)
    host, port = address
    app = create_app(service, log, host)
    logger.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    if service.pool.default.problem:
        logger.warning("Not ready until the default model exists. %s", service.pool.default.problem)
    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=[supervisor], daemon=True).start()
    # A request takes the GIL back dozens of times, and each could wait 5 ms for a model's load.
    sys.setswitchinterval(0.0005)
    gc.freeze()  # a full collection would otherwise walk every import, and hold up all requests
    return app


def _stop_after(supervisor: multiprocessing.process.BaseProcess) -> None:
    """A worker whose supervisor was killed would hold the port for ever."""
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
