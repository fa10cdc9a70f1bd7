"""Working on this machine: in threads that share a model, or in a process for each core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Literal

from earmark.batch.messages import messages, receive
from earmark.batch.sources import Source
from earmark.batch.workers import Chunks, Task, Warnings, Workers
from earmark.classifier import Model
from earmark.cores import usable_cores
from earmark.errors import EarmarkError
from earmark.loading import StoredModel

# Decoders hold the GIL between packets, so processes scale further than threads. Each can take a
# few tenths of a second to start, which about this much audio repays.
PROCESS_BYTES = 16 << 20


class Processes(Workers):
    """Each sends a result before it begins the next recording, so a crash costs only one. The
    standard library's process pool would fail them all."""

    group_files = 8  # waking a process for each short clip would be a good part of the work

    def __init__(self, task: Task, model: StoredModel, loaded: Model, jobs: int) -> None:
        super().__init__(self._in_process, jobs)
        self._task, self._model = task, model
        # By a recording's identity: those that follow it, and the process that answers for it next.
        self._following: dict[bytes, Sequence[Source]] = {}
        self._answering: dict[bytes, Connection] = {}
        self._processes: dict[Connection, BaseProcess] = {}
        # A fork has the imports and the model already, but is safe only before there are threads.
        has_threads = threading.active_count() > 1 or "obstore" in sys.modules  # it hides its own
        can_fork = sys.platform == "linux" and not has_threads
        self._idle = [self._start("fork", loaded) for _ in range(jobs if can_fork else 0)]

    def expect(self, sources: Sequence[Source]) -> None:
        for index, source in enumerate(sources, 1):
            self._following[source.identity] = sources[index:]

    def stop(self) -> None:
        super().stop()
        for process in list(self._processes.values()):
            process.kill()

    def close(self) -> None:
        for connection in list(self._processes):
            self._end(connection)

    def _in_process(self, source: Source, warnings: Warnings) -> Chunks:
        following = self._following.pop(source.identity, ())
        sent_to = self._answering.pop(source.identity, None)
        connection = sent_to or self._take_idle()
        try:
            self._check_stopped()
            if not sent_to:
                connection.send([source, *following])
            error = yield from receive(connection.recv, warnings)
        except (EOFError, OSError):
            self._check_stopped()
            raise EarmarkError(
                f"The worker on this file ended with status {self._end(connection)}, perhaps for "
                "lack of memory."
            ) from None
        if following:
            self._answering[following[0].identity] = connection
        else:
            self._idle.append(connection)
        if error:
            raise error

    def _take_idle(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._start("spawn", self._model)

    def _start(self, method: Literal["fork", "spawn"], model: Model | StoredModel) -> Connection:
        context = multiprocessing.get_context(method)
        ours, theirs = context.Pipe()
        with theirs:
            arguments = theirs, self._task, model
            process = context.Process(target=_work, args=arguments, daemon=True)  # type: ignore[attr-defined]
            process.start()
        self._processes[ours] = process
        return ours

    def _end(self, connection: Connection) -> int | None:
        process = self._processes.pop(connection)
        process.kill()
        process.join()
        connection.close()
        return process.exitcode


def _work(connection: Connection, task: Task, model: Model | StoredModel) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=_follow_parent, daemon=True).start()
    loaded = model if isinstance(model, Model) else model.load("cpu")
    loaded.runner.workers = 1
    with suppress(EOFError, ConnectionError):
        while True:
            for source in connection.recv():
                for message in messages(partial(task, loaded), source):
                    connection.send(message)


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def local_workers(
    task: Task, model: StoredModel, sources: Sequence[Source], device: str, jobs: int | None
) -> Iterator[Workers]:
    jobs = jobs or usable_cores()
    loaded = model.load(device, cores=jobs)  # a bad bundle fails here, not once for every file
    sizes = [source.size for source in sources]
    # A file that is more than one core's share of the work needs the others' help.
    balanced = sum(sizes) >= jobs * max(PROCESS_BYTES, *sizes, 0)
    piped = any(source.is_pipe for source in sources)
    if loaded.runner.device == "cpu" and jobs > 1 and balanced and not piped:
        with closing(Processes(task, model, loaded, jobs)) as workers:
            yield workers
    else:
        yield Workers(partial(task, loaded), jobs)
