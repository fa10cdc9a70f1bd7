"""Classifying on a Ray cluster, whose nodes read the recordings at the same paths."""

import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from earmark.batch.local import Portable, Threads, one_core
from earmark.batch.sources import Source
from earmark.batch.workers import Engine, Task, Warnings, pieces
from earmark.errors import EarmarkError, InvalidInput, Unavailable
from earmark.formats.spools import CHUNK_BYTES

try:
    import ray
except ImportError as error:
    raise Unavailable("--ray needs the Ray extra: pip install 'earmark[ray]'.") from error

ATTEMPTS = 4
CONNECT_SECONDS = 10
POLL_SECONDS = 0.5

_engines: dict[str, Threads] = {}  # within a worker: the run's, loaded once


def _classify(shared: list[Any], source: Source) -> Iterator[bytes | Warnings | Exception]:
    """Chunks of the result, then its warnings, or an error that belongs to this file."""
    (reference,) = shared  # in a list, so that Ray fetches it only when asked
    if reference.hex() not in _engines:
        _engines[reference.hex()] = one_core(*ray.get(reference))
    engine, warnings, chunk = _engines[reference.hex()], Warnings(), bytearray()
    try:
        if source.path.stat().st_size < source.size:
            raise InvalidInput("A node has another file at this path. Mount the folder on each.")
        for piece in pieces(engine.task.export(), engine.groups(source), warnings):
            chunk += piece
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    except FileNotFoundError:
        yield InvalidInput("A node has no such file. Mount the folder at the same path on each.")
    except (EarmarkError, OSError) as error:
        yield error
    else:
        yield bytes(chunk)
        yield warnings


class Cluster(Engine):
    def __init__(self, task: Task, model: Portable, jobs: int) -> None:
        super().__init__(task, jobs)
        self._shared = [ray.put((task, model))]
        # Ray would resume a lost task in mid-result, and another CPU may round a digit differently.
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_classify)

    def save(self, source: Source, path: Path) -> Warnings:
        for _ in range(ATTEMPTS):
            try:
                return self._attempt(source, path)
            except ray.exceptions.RayTaskError as error:
                raise Unavailable(
                    f"A Ray worker cannot run Earmark: {error.cause!r}. "
                    "Install the same release on every node."
                ) from error
            except ray.exceptions.RayError:
                self._check_stopped()
        raise EarmarkError(f"Ray lost its worker on this file {ATTEMPTS} times.")

    def _attempt(self, source: Source, path: Path) -> Warnings:
        stream: Any = self._remote.remote(self._shared, source)  # yields a reference an item
        with path.open("wb") as file:
            while True:
                while not ray.wait([stream], timeout=POLL_SECONDS)[0]:
                    self._check_stopped()
                item: bytes | Warnings | Exception = ray.get(next(stream))
                if isinstance(item, Exception):
                    raise item
                if not isinstance(item, bytes):
                    return item
                file.write(item)


@contextmanager
def cluster_engine(task: Task, model: Portable, address: str, jobs: int | None) -> Iterator[Engine]:
    host, _, port = address.rpartition(":")
    if address != "auto" and ("/" in host or not (host and port.isdecimal())):
        raise InvalidInput(
            "--ray takes a running cluster's HOST:PORT, or `auto` on one of its nodes."
        )
    with redirect_stdout(sys.stderr):  # Ray would print its notices among the results
        try:
            if host:  # Ray itself tries a mistyped address for many minutes
                socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, OverflowError, RuntimeError, ValueError) as error:
            raise Unavailable(f"No Ray cluster can be joined at {address}: {error}") from error
        try:
            cpus = int(ray.cluster_resources().get("CPU", 1))
            yield Cluster(task, model, jobs or 2 * cpus)  # every CPU has its next file waiting
        finally:
            ray.shutdown()
