"""Classifying on this machine: in threads that share a runner, or in a process for each core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Literal, NamedTuple

from earmark.audio.limits import AudioLimits
from earmark.batch.sources import Source
from earmark.batch.workers import Engine, Groups, StreamingEngine, Task, Warnings
from earmark.classifier import Model
from earmark.errors import EarmarkError
from earmark.formats.documents import describe
from earmark.inference.results import ModelId
from earmark.model.bundle import Bundle
from earmark.runtime.runners import load_runner

# Decoders hold the GIL between packets, so processes scale further than threads. Each can take a
# few tenths of a second to start, which about this much audio repays.
PROCESS_BYTES = 16 << 20

Worker = tuple[BaseProcess, Connection]


class Threads(StreamingEngine):
    def __init__(self, task: Task, model: Model, jobs: int = 1) -> None:
        super().__init__(task, jobs)
        self._model = model

    def _groups(self, source: Source) -> Groups:
        with (
            source.path.open("rb") as file,
            closing(self._model.updates(file, options=self.task.options)) as items,
        ):
            for item in items:
                self._check_stopped()
                yield from describe(item)


class Portable(NamedTuple):
    """A model as it is sent to another process."""

    id: ModelId
    bundle: Bundle
    limits: AudioLimits

    def load(self, device: str, workers: int) -> Model:
        runner = load_runner(self.bundle, device)
        runner.workers = min(runner.workers, workers)
        return Model(self.bundle, runner, self.id, self.limits)


def one_core(task: Task, model: Portable) -> Threads:
    """The engine within a worker."""
    return Threads(task, model.load("cpu", 1))


class Processes(Engine):
    """Each thread that asks has a worker of its own, so a crash costs only the file it was on."""

    def __init__(self, task: Task, model: Portable, jobs: int) -> None:
        super().__init__(task, jobs)
        self._model = model
        self._workers: dict[int, Worker] = {}
        # A fork needs no imports, but is safe only before there are threads.
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        self._unclaimed = [_start("fork") for _ in range(jobs if can_fork else 0)]
        self._claiming = threading.Lock()

    def save(self, source: Source, path: Path) -> Warnings:
        thread = threading.get_ident()
        try:
            if thread not in self._workers:
                with self._claiming:
                    ready = self._unclaimed.pop() if self._unclaimed else None
                self._workers[thread] = ready or _start("spawn")
                self._workers[thread][1].send((self.task, self._model))
            self._check_stopped()
            connection = self._workers[thread][1]
            connection.send((source, path))
            outcome: Warnings | Exception = connection.recv()
        except (EOFError, ConnectionError):
            self._check_stopped()
            status = _end(*self._workers.pop(thread))
            raise EarmarkError(
                f"The worker on this file ended with status {status}, perhaps for lack of memory."
            ) from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def stop(self) -> None:
        super().stop()
        for process, _ in list(self._workers.values()):
            process.kill()

    def close(self) -> None:
        for worker in (*self._workers.values(), *self._unclaimed):
            _end(*worker)


def _start(method: Literal["fork", "spawn"]) -> Worker:
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    with theirs:
        process = context.Process(target=_work, args=(theirs,), daemon=True)  # type: ignore[attr-defined]
        process.start()
    return process, ours


def _end(process: BaseProcess, connection: Connection) -> int | None:
    process.kill()
    process.join()
    connection.close()
    return process.exitcode


def _work(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        engine = one_core(*connection.recv())
        while True:
            source, path = connection.recv()
            try:
                connection.send(engine.save(source, path))
            except Exception as error:
                connection.send(error)
    except (EOFError, ConnectionError):
        pass


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def local_engine(
    task: Task, model: Portable, sources: Sequence[Source], device: str, jobs: int
) -> Iterator[Engine]:
    loaded = model.load(device, jobs)  # a bad bundle fails here, not once for every file
    sizes = [source.size for source in sources]
    # A file that is more than one core's share of the work needs the others' help.
    balanced = sum(sizes) >= jobs * max(PROCESS_BYTES, *sizes, 0)
    if device == "cpu" and jobs > 1 and balanced:
        with closing(Processes(task, model, jobs)) as engine:
            yield engine
    else:
        yield Threads(task, loaded, jobs)
