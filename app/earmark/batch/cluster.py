"""Working on a Ray cluster, whose nodes read the recordings from a bucket or at the same paths."""

import logging
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache, partial
from typing import Any

from earmark.batch.messages import Message, messages, receive
from earmark.batch.results import drain, spool
from earmark.batch.sources import Source, in_bucket
from earmark.batch.workers import Chunks, Task, Warnings, Work, Workers
from earmark.disk import is_disk_full
from earmark.errors import EarmarkError, InvalidInput, Unavailable
from earmark.loading import StoredModel
from earmark.registry.s3 import VARIABLES

try:
    import ray
    from ray import exceptions
except ImportError as error:
    raise Unavailable("--ray needs the Ray extra: pip install 'earmark[ray]'.") from error

ATTEMPTS = 4
CONNECT_SECONDS = 10
POLL_SECONDS = 0.5


@cache
def _load(reference: Any) -> Work:
    """Once in each worker."""
    task, model, variables = ray.get(reference)
    os.environ.update(variables)
    return partial(task, model.load("cpu", cores=1))


def _work_on_node(shared: list[Any], source: Source) -> Iterator[Message]:
    is_file = not in_bucket(source.path)
    if is_file and not source.path.exists():
        yield InvalidInput("A node has no such file. Mount the folder at the same path on each.")
    elif is_file and source.path.stat().st_size < source.size:
        yield InvalidInput("A node has another file at this path. Mount the folder on each.")
    else:
        yield from messages(_load(*shared), source)


def _cause(error: BaseException) -> str:
    """Why an attempt failed. Raises what another attempt would not mend."""
    match error:
        case exceptions.RayTaskError(cause=exceptions.RayError() | MemoryError()):
            return _cause(error.cause)
        case exceptions.RayTaskError():
            raise Unavailable(
                f"A Ray worker cannot run Earmark: {error.cause!r}. "
                "Install the same release on every node."
            ) from error
        case exceptions.OutOfMemoryError() | exceptions.ObjectStoreFullError() | MemoryError():
            return "A node ran out of memory. Try fewer --jobs."
        case exceptions.OutOfDiskError():
            return "A node ran out of disk space. Free some in its temporary folder."
    return "Ray said: " + str(error).strip().partition("\n")[0]


class Cluster(Workers):
    def __init__(
        self, task: Task, model: StoredModel, variables: dict[str, str], jobs: int
    ) -> None:
        super().__init__(self._on_cluster, jobs)
        # In a list, Ray fetches it only when asked.
        self._shared = [ray.put((task, model, variables))]
        # Ray would resume a lost task in mid-result, and another CPU may round a digit differently.
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_work_on_node)

    def _on_cluster(self, source: Source, warnings: Warnings) -> Chunks:
        causes: set[str] = set()
        for _ in range(ATTEMPTS):  # another node may have more room
            try:
                result = spool(self._attempt(source, warnings))  # whole, or not at all
            except (exceptions.RayError, MemoryError) as error:
                self._check_stopped()
                causes.add(_cause(error))
            else:
                yield from drain(result)
                return
        raise EarmarkError(f"Ray failed on this file {ATTEMPTS} times. {' '.join(sorted(causes))}")

    def _attempt(self, source: Source, warnings: Warnings) -> Chunks:
        references: Any = self._remote.remote(self._shared, source)

        def next_message() -> Any:
            while not ray.wait([references], timeout=POLL_SECONDS)[0]:
                self._check_stopped()
            return ray.get(next(references))

        if error := (yield from receive(next_message, warnings)):
            raise exceptions.OutOfDiskError if is_disk_full(error) else error  # the node's disk


def _bucket_variables(sources: Sequence[Source]) -> dict[str, str]:
    """Ray's own way to set variables would show the keys in its dashboard."""
    if not any(in_bucket(source.path) for source in sources):
        return {}
    return {name: os.environ[name] for name in VARIABLES if name in os.environ}


@contextmanager
def cluster_workers(
    task: Task, model: StoredModel, sources: Sequence[Source], address: str, jobs: int | None
) -> Iterator[Workers]:
    if any(source.is_pipe for source in sources):
        raise InvalidInput("Ray's nodes cannot read a pipe. Save the audio where they all see it.")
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
            jobs = jobs or 2 * cpus  # every CPU has its next file waiting
            yield Cluster(task, model, _bucket_variables(sources), jobs)
        finally:
            ray.shutdown()
