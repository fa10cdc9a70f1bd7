"""Loads by which one client could starve the others or fill memory, for the soak benchmark.

Each is held against a fresh server while short clips are sent from the same address.
"""

import io
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import av
import numpy as np
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.server import Server, serve
from earmark.model.bundle import Bundle
from earmark.registry.registry import Registry
from earmark.settings import Settings

MAX_SLOWDOWN, MAX_GROWTH_MB = 10, 600
SETTLE_SECONDS = 1.5
PAUSE_SECONDS = 0.05  # between clips
VERSIONS = 24
LARGE = "large"  # the model that the loads use

Load = Callable[[Server, ExitStack], None]


@cache
def constant_flac(seconds: int, rate: int) -> bytes:
    """In the largest blocks that FLAC allows. It is tiny, and not silent."""
    file, size = io.BytesIO(), 65535
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate, {"frame_size": str(size)}, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for _ in range(seconds * rate // size):
            frame = av.AudioFrame.from_ndarray(np.full((1, size), 8000, np.int16), "s16", "mono")
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def _send(server: Server, stack: ExitStack, data: bytes) -> socket.socket:
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
    with suppress(ConnectionError):
        connection.sendall(data)
    return connection


def _head(query: str, length: int) -> bytes:
    return f"POST /classify?{query} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


def large_headers(server: Server, stack: ExitStack) -> None:
    for _ in range(24):
        _send(server, stack, b"GET / HTTP/1.1\r\nX: " + b"x" * (32 << 20))


def unfinished_headers(server: Server, stack: ExitStack) -> None:
    for _ in range(1000):
        _send(server, stack, b"GET / HTTP/1.1\r\nX: " + b"x" * 60_000)


def trickles(server: Server, stack: ExitStack) -> None:
    connections = [_send(server, stack, _head("", 1 << 20)) for _ in range(256)]
    ended = threading.Event()

    def trickle() -> None:
        while not ended.wait(0.5):
            for connection in connections:
                with suppress(OSError):
                    connection.send(b"x")

    threading.Thread(target=trickle).start()
    stack.callback(ended.set)


def hours(server: Server, stack: ExitStack) -> None:
    data = constant_flac(3600, 16_000)
    for _ in range(32):
        _send(server, stack, _head(f"model={LARGE}&overlap=0.9", len(data)) + data)


def low_rates(server: Server, stack: ExitStack) -> None:
    data = constant_flac(24 * 3600, 1000)
    for _ in range(128):
        _send(server, stack, _head("", len(data)) + data)


def streams(server: Server, stack: ExitStack) -> None:
    for version in range(1, VERSIONS + 1):
        url = f"ws://127.0.0.1:{server.port}/stream?sample_rate=16000&model={LARGE}:{version}"
        with suppress(InvalidStatus):
            stack.enter_context(connect(url, open_timeout=60, close_timeout=1)).send(b"@" * 64_000)


LOADS: dict[str, Load] = {
    "24 headers of 32 MB": large_headers,
    "1,000 heads that never end": unfinished_headers,
    "256 uploads that trickle": trickles,
    "32 FLACs of an hour, on YAMNet at `overlap=0.9`": hours,
    "128 FLACs of a day, at 1 kHz in large blocks": low_rates,
    f"A stream on each of {VERSIONS} versions of YAMNet": streams,
}


class Outcome(NamedTuple):
    load: str
    idle_ms: float  # a median, as is the next
    loaded_ms: float
    slowest_ms: float
    growth_mb: float  # at its peak
    failures: int  # of the clips and of /readyz, and errors in the log

    @property
    def is_good(self) -> bool:
        is_quick = self.loaded_ms <= MAX_SLOWDOWN * self.idle_ms
        return is_quick and self.growth_mb < MAX_GROWTH_MB and not self.failures


def _clips(server: Server, clip: bytes, seconds: float) -> tuple[list[float], float, int]:
    """Each one's milliseconds, the server's most megabytes, and how many answers were not 200."""
    times, megabytes, failures, deadline = [], 0.0, 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        began = time.perf_counter()
        failures += not server.client.post("/classify", content=clip).is_success
        times.append(1000 * (time.perf_counter() - began))
        failures += not server.client.get("/readyz").is_success
        megabytes = max(megabytes, server.megabytes())
        time.sleep(PAUSE_SECONDS)
    return times, megabytes, failures


def hold_loads(home: Path, bundle: Bundle, clip: bytes, seconds: float) -> Iterator[Outcome]:
    with Registry.open(Settings(home=home)) as registry:
        for _ in range(VERSIONS):
            registry.publish(LARGE, bundle, actor="benchmark", check=lambda _: None)
    for name, load in LOADS.items():
        with serve(home) as server, ExitStack() as stack:
            idle, before, _ = _clips(server, clip, 1.5)
            load(server, stack)
            time.sleep(SETTLE_SECONDS)
            times, after, failures = _clips(server, clip, seconds)
            failures += sum(line["level"] == "error" for line in server.log())
        yield Outcome(name, median(idle), median(times), max(times), after - before, failures)
