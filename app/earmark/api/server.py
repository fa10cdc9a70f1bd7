"""Running the application, in one process or in several that share a port."""

import os
import socket
import sys
from contextlib import suppress
from functools import partial

from earmark.api.logs import Log
from earmark.api.supervisor import Supervisor, SupervisorLink
from earmark.cores import has_gpu_driver, usable_cores, usable_memory_bytes
from earmark.errors import InvalidInput, Unavailable
from earmark.registry.names import Reference
from earmark.serving.shared import Shared
from earmark.settings import Settings

DESCRIPTORS = 65536
MOST_WORKERS = 16  # unless more are asked for: each has its own models and database connections
WORKER_BYTES = 1 << 30  # of the machine's memory, for each worker that is not asked for


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    """With `workers` at zero, it starts as many as suit the machine."""
    allow_more_descriptors()
    Reference.parse(settings.default_model)
    if workers > 1 and os.name != "posix":
        raise InvalidInput("Several workers need Linux or macOS. Leave out --workers.")
    if not workers and settings.device != "cpu" and has_gpu_driver():
        from earmark.runtime.runners import resolve_device

        with Log(settings.log_level):
            settings.device = resolve_device(settings.device)
    shared = Shared(settings, workers or default_workers(settings.device))
    with _listen(host, port) as listener:
        # Connections inherit these. Closing one is not enough if its peer never takes the rest.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if sys.platform == "linux":
            patience_ms = min(round(2000 * settings.stall_seconds), 2**31 - 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience_ms)
        host, port = listener.getsockname()[:2]
        run = partial(_run, settings, host, port)
        if len(shared.workers) == 1:
            run(shared, listener)
            return
        blas_threads = shared.share_of(usable_cores())
        os.environ.setdefault("OMP_NUM_THREADS", str(blas_threads))
        with Log(settings.log_level):
            Supervisor(run, shared, listener).run(settings.drain_seconds)


def default_workers(device: str) -> int:
    """One process runs its Python on one core at a time, so a CPU gets one for each core."""
    if device.startswith("cuda") or os.name != "posix":
        return 1
    return max(1, min(usable_cores(), usable_memory_bytes() // WORKER_BYTES, MOST_WORKERS))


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


def _run(
    settings: Settings, host: str, port: int, shared: Shared, source: socket.socket | SupervisorLink
) -> None:
    from earmark.api import worker  # a supervisor needs neither the framework nor the runners

    worker.run(settings, host, port, shared, source)
