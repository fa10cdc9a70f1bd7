"""Shares the server's threads among clients, and among each client's jobs.

Clients take turns, and one whose tasks ran long sits out until the others have had as much time
(deficit round robin). A client's own tasks run in the order given.

A task cannot be interrupted, and one call of a large network is slow. So two threads are kept from
long jobs: one for jobs that have had little time, and one for jobs that have had none. A short clip
therefore starts at once, whoever else is busy.

A worker may always use its share of the cores, and beyond that the ones that other workers leave
idle. So one long recording gets the whole machine, and many never crowd it.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from earmark.serving import metrics
from earmark.serving.shared import Shared

T = TypeVar("T")

QUANTUM_SECONDS = 0.01
LONG_SECONDS = 0.25
NEW, SHORT, LONG = LEVELS = range(3)  # each is also the number of threads kept from such a job


class Unfinished:
    """A task that returns this goes to the back of its client's queue, to be run again."""


@dataclass(eq=False)
class Client:
    tasks: deque["Task"] = field(default_factory=deque)
    debt_seconds: float = 0
    recordings: list[object] = field(default_factory=list)  # its jobs on files, oldest first


@dataclass(eq=False)
class Usage:
    """The time that one job has had, and the client that it counts against."""

    client: Client
    seconds: float = 0
    least_seconds: float = 0  # for one frame: a slow model's jobs are long from the start

    @property
    def level(self) -> int:
        if self.least_seconds >= LONG_SECONDS:
            return LONG
        return LONG if self.seconds >= LONG_SECONDS else SHORT if self.seconds else NEW

    def rest(self, seconds: float) -> None:
        """A stream that waits for its audio for longer than it works on it stays new."""
        self.seconds = max(0, min(self.seconds, LONG_SECONDS) - seconds)


@dataclass(eq=False)
class Task:
    usage: Usage
    future: Future[Any]
    function: Callable[[], Any]
    level: int = NEW  # its job's, when it began

    def run(self) -> bool:
        """Returns whether it has more to do."""
        try:
            if isinstance(outcome := self.function(), Unfinished):
                return True
            self.future.set_result(outcome)
        except BaseException as error:
            self.future.set_exception(error)
            del self.future  # the traceback leads here, and a cycle would keep the upload
        return False


class Scheduler:
    def __init__(self, threads: int, shared: Shared) -> None:
        """The long jobs of all the workers may use `threads` between them."""
        self.threads = threads + LONG  # the most that this worker runs
        self._total, self._share = threads, shared.share_of(threads)
        self._workers, self._record = list(shared.workers), shared.own
        self._executor = ThreadPoolExecutor(self.threads, "classify")
        self._lock = threading.Lock()
        self._clients = WeakValueDictionary[str, Client]()
        self._waiting: dict[Client, None] = {}  # in the order of their turns
        self._running = [0 for _ in LEVELS]
        self._depth = metrics.QUEUE_DEPTH.labels("thread")
        self._record.worked_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """Since the server's last task ended. Zero while one runs."""
        if any(worker.threads for worker in self._workers):
            return 0
        return time.monotonic() - float(max(worker.worked_at for worker in self._workers))

    def close(self) -> None:
        with self._lock:
            self._total = self._share = 0
        self._executor.shutdown(wait=False)

    def new_usage(self, client: str) -> Usage:
        with self._lock:
            return Usage(self._clients.setdefault(client, Client()))

    def submit(
        self, usage: Usage, function: Callable[[], T | Unfinished], future: Future[T]
    ) -> Future[T]:
        """`future` gets the outcome. Cancelling it drops a task that has not begun."""
        with self._lock:
            self._queue(Task(usage, future, function))
            self._start_threads()
        return future

    def _queue(self, task: Task) -> None:
        task.usage.client.tasks.append(task)
        self._waiting.setdefault(task.usage.client)
        self._depth.inc()

    def _start_threads(self) -> None:
        while task := self._begin():
            self._executor.submit(self._work, task)

    def _work(self, task: Task | None) -> None:
        """Goes on with the next task itself, since waking another thread leaves a core idle."""
        while task:
            began = time.monotonic()
            has_more = task.run()
            self._record.worked_at = ended = time.monotonic()
            seconds = ended - began
            with self._lock:
                task.usage.seconds += seconds
                task.usage.client.debt_seconds += seconds
                self._running[task.level] -= 1
                self._record.threads -= 1
                if has_more:
                    self._queue(task)
                task = self._begin()
                self._start_threads()

    def _begin(self) -> Task | None:
        while task := self._take():
            self._depth.dec()
            if task.future.running() or task.future.set_running_or_notify_cancel():
                task.level = task.usage.level
                task.usage.seconds += 1e-9  # it is no longer new
                self._running[task.level] += 1
                self._record.threads += 1
                return task
        return None

    def _levels_with_room(self) -> list[int]:
        others = sum(worker.threads for worker in self._workers) - self._record.threads
        cores, running = max(self._share, self._total - others), self._running
        levels = []
        for level in LEVELS:
            if sum(running[level:]) >= cores + LONG - level:
                break
            if running[level] < cores:  # any more would only crowd out the event loop
                levels.append(level)
        return levels

    def _take(self) -> Task | None:
        if not self._waiting or not (levels := self._levels_with_room()):
            return None
        eligible = ((t for t in c.tasks if t.usage.level in levels) for c in self._waiting)
        for task in cycle([first for tasks in eligible if (first := next(tasks, None))]):
            client = task.usage.client
            if client.debt_seconds <= 0:
                client.tasks.remove(task)
                if not client.tasks:
                    del self._waiting[client]
                return task
            client.debt_seconds -= QUANTUM_SECONDS
            self._waiting[client] = self._waiting.pop(client)  # to the back
        return None
