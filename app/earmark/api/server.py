"""Running the application, in one process or in several that share a port."""

import gc
import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

import uvicorn
from prometheus_client import REGISTRY
from starlette.types import ASGIApp

from earmark.api.logs import Log
from earmark.api.protocol import HttpProtocol
from earmark.api.supervisor import Supervisor, SupervisorLink
from earmark.cores import share_of_cores
from earmark.errors import Unavailable
from earmark.registry.names import Reference
from earmark.registry.registry import Registry
from earmark.settings import Settings

logger = logging.getLogger(__name__)

DESCRIPTORS = 65536
# libuv accepts one connection from each socket on each pass of the loop. With a single socket, an
# overload waits in the backlog to be refused, and a probe behind it takes five times as long.
LISTENER_COPIES = 8
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, or it would reuse a connection as it closes


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    allow_more_descriptors()
    with _listen(host, port) as listener:
        # Connections inherit these. Closing one is not enough if its peer never takes the rest.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if sys.platform == "linux":
            patience_ms = min(round(2000 * settings.stall_seconds), 2**31 - 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience_ms)
        if workers == 1:
            _run(settings, listener, 1)
            return
        Reference.parse(settings.default_model)
        Registry.open(settings).close()  # a migration runs once, and not in every worker
        os.environ.setdefault("OMP_NUM_THREADS", str(share_of_cores(workers)))  # numpy's BLAS
        with Log(settings.log_level):
            Supervisor(partial(_run, settings, listener, workers), workers).run(listener.close)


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


def _config(settings: Settings, app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=HttpProtocol.waiting(settings.stall_seconds),
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.drain_seconds,
        ws_per_message_deflate=False,  # audio hardly compresses, and each stream would pay for it
        ws_ping_timeout=settings.stall_seconds,
    )


def _run(
    settings: Settings,
    listener: socket.socket,
    processes: int,
    supervisor: SupervisorLink | None = None,
) -> None:
    """Serves in this process until it is told to stop, or raises the reason why it cannot go on."""
    # Imported here, so that a supervisor loads neither the framework nor the runners.
    from earmark.api.application import create_app
    from earmark.serving.service import Service

    # Having drained, uvicorn raises the signal again; a clean stop is not a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with Log(settings.log_level) as log:
        service = Service(settings, processes)
        host, port = listener.getsockname()[:2]
        app = create_app(service, log, supervisor or REGISTRY, host)
        server = uvicorn.Server(_config(settings, app))

        def stop(*_: object) -> None:
            server.should_exit = True

        service.failure.add_done_callback(stop)
        if supervisor:
            supervisor.report_started(stop)
        logger.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        if problem := service.pool.default.problem:
            logger.warning("Not ready until the default model exists. %s", problem)
        # A request takes the GIL back dozens of times, and each could wait 5 ms for a model's load.
        sys.setswitchinterval(0.0005)
        gc.freeze()  # a full collection would otherwise walk every import, and hold up all requests
        listener.setblocking(False)  # or making a copy would switch it to blocking in every worker
        server.run([listener, *(listener.dup() for _ in range(LISTENER_COPIES - 1))])
    if service.failure.done():
        raise service.failure.result()
