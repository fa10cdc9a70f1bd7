"""One process that serves: alone, or as one of a supervisor's workers."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from earmark.api import connections
from earmark.api.application import create_app
from earmark.api.logs import Log
from earmark.api.protocol import HttpProtocol
from earmark.api.supervisor import SupervisorLink
from earmark.serving.service import Service
from earmark.serving.shared import Shared, WorkerRecord
from earmark.settings import Settings

logger = logging.getLogger(__name__)

# libuv accepts one connection from each socket on each pass of the loop. With a single socket, an
# overload waits in the backlog to be refused, and a probe behind it takes five times as long.
LISTENER_COPIES = 8
TICK_SECONDS = 0.1
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, or it would reuse a connection as it closes


def run(
    settings: Settings, host: str, port: int, shared: Shared, source: socket.socket | SupervisorLink
) -> None:
    """Serves until it is told to stop, or raises the reason why it cannot go on.

    `source` gives it its connections: the listener itself, or a supervisor.
    """
    # Having drained, uvicorn raises the signal again; a clean stop is not a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with Log(settings.log_level) as log:
        service = Service(settings, shared)
        supervisor = source if isinstance(source, SupervisorLink) else None
        app = create_app(service, log, supervisor, host)
        server = _Server(_config(settings, app), service, supervisor)
        service.failure.add_done_callback(server.stop)
        if shared.index == 0:
            logger.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
            if problem := service.pool.default.problem:
                logger.warning("Not ready until the default model exists. %s", problem)
        # A request takes the GIL back dozens of times, and each could wait 5 ms for a model's load.
        sys.setswitchinterval(0.0005)
        gc.freeze()  # a full collection would otherwise walk every import, and hold up all requests
        if isinstance(source, socket.socket):
            source.setblocking(False)  # or making a copy would switch it to blocking
            server.run([source, *(source.dup() for _ in range(LISTENER_COPIES - 1))])
        else:
            server.run([])
    if service.failure.done():
        raise service.failure.result()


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


class _Connections(set[Any]):
    """uvicorn's open connections, counted where the supervisor sees them."""

    def __init__(self, record: WorkerRecord) -> None:
        self._record = record

    def add(self, connection: object) -> None:
        super().add(connection)
        self._record.connections = len(self)

    def discard(self, connection: object) -> None:
        super().discard(connection)
        self._record.connections = len(self)

    remove = discard


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, service: Service, supervisor: SupervisorLink | None
    ) -> None:
        super().__init__(config)
        self._service, self._supervisor, self._record = service, supervisor, service.shared.own
        self.server_state.connections = _Connections(self._record)
        self._connecting: set[asyncio.Task[None]] = set()

    def stop(self, *_: object) -> None:
        self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Only a second signal cuts the drain short. The supervisor may have been told first."""
        self.should_exit &= bool(self._captured_signals)
        super().handle_exit(sig, frame)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._tick()
        if supervisor := self._supervisor:
            supervisor.channel.setblocking(False)
            asyncio.get_running_loop().add_reader(supervisor.channel, self._receive, supervisor)
            supervisor.report_started(self._service.pool.state, self.stop)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if supervisor := self._supervisor:
            asyncio.get_running_loop().remove_reader(supervisor.channel)
            supervisor.channel.close()
            await asyncio.gather(*self._connecting)
        await super().shutdown(sockets)

    def _tick(self) -> None:
        """Unlike uvicorn's own, it goes on while the server drains."""
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        self._record.ticked_at = time.monotonic()
        self._service.admission.end_lost_and_stalled()

    def _receive(self, supervisor: SupervisorLink) -> None:
        try:
            for connection in connections.receive(supervisor.channel):
                self._connecting.add(task := asyncio.create_task(self._connect(connection)))
                task.add_done_callback(self._connecting.discard)
        except (EOFError, OSError):
            asyncio.get_running_loop().remove_reader(supervisor.channel)
            self.stop()

    async def _connect(self, connection: socket.socket | None) -> None:
        protocol: Any = self.config.http_protocol_class
        create = partial(protocol, self.config, self.server_state, self.lifespan.state)
        if connection:
            with suppress(OSError):  # the client has left
                await asyncio.get_running_loop().connect_accepted_socket(create, connection)
        self._record.received += 1
