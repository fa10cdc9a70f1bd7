"""Keeps several worker processes running, and gathers their metrics and states.

They talk through pipes and shared memory. Nothing is kept in `TMPDIR`, so neither a full disk nor a
cleaner of temporary files can disturb them.
"""

import logging
import multiprocessing
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from prometheus_client import Metric

from earmark.api.connections import Dispatcher
from earmark.errors import EarmarkError, Unavailable
from earmark.serving import metrics
from earmark.serving.shared import Shared
from earmark.serving.state import PoolState

logger = logging.getLogger(__name__)

POLL_SECONDS = 5
ANSWER_SECONDS = 3
MISSED_POLLS = 6  # in a row, after which a worker counts as hung
RETRY_SECONDS = 5
EXIT_SECONDS = 8  # that a worker gets once its drain is over
STARTED, METRICS, STATES, REPORT = "started", "metrics", "states", "report"


class SupervisorLink:
    """A worker's ends of its pipes: for what it asks, for what it is asked, and for connections."""

    def __init__(self, asking: Connection, answering: Connection, channel: socket.socket) -> None:
        self._asking, self._answering, self.channel = asking, answering, channel
        self._lock = threading.Lock()

    def report_started(self, state: Callable[[], PoolState], stop: Callable[[], None]) -> None:
        """Calls `stop` once the supervisor hangs up, or is killed."""

        def answer() -> None:
            with suppress(EOFError, OSError):
                while self._answering.recv():
                    self._answering.send((metrics.own_metrics(), state()))
            stop()

        threading.Thread(target=answer, name="supervisor", daemon=True).start()
        with suppress(OSError):
            self._asking.send(STARTED)

    def collect(self) -> list[Metric]:
        """The metrics of all the workers."""
        return self._ask(METRICS)

    def states(self) -> list[PoolState]:
        return self._ask(STATES)

    def _ask(self, question: str) -> list[Any]:
        try:
            with self._lock:
                self._asking.send(question)
                answer: list[Any] = self._asking.recv()
        except (EOFError, OSError):
            raise Unavailable("The server is stopping. Try again.", code="stopping") from None
        return answer


Serve = Callable[[Shared, SupervisorLink], None]


def _work(
    serve: Serve, shared: Shared, asking: Connection, answering: Connection, channel: socket.socket
) -> None:
    try:
        serve(shared, SupervisorLink(asking, answering, channel))
    except KeyboardInterrupt:
        pass
    except EarmarkError as error:
        with suppress(OSError):
            asking.send(error)
        sys.exit(1)


class _Worker:
    def __init__(self, serve: Serve, shared: Shared) -> None:
        context = multiprocessing.get_context("spawn")
        (self.asking, asking), (self.answering, answering) = context.Pipe(), context.Pipe()
        self.channel, channel = socket.socketpair()
        with asking, answering, channel:
            arguments = (serve, shared, asking, answering, channel)
            self.process = context.Process(target=_work, args=arguments)
            self.process.start()
        self.shared, self.has_started, self.missed_polls = shared, False, 0
        self.metrics: list[Metric] = []
        self.state: PoolState | None = None

    def hang_up(self) -> None:
        self.asking.close()
        self.answering.close()
        self.channel.close()

    def end(self, patience_seconds: float) -> None:
        self.process.join(max(0, patience_seconds))
        self.process.kill()
        self.process.join()


class Supervisor:
    """Replaces a worker that ends. One that cannot start is tried again for as long as another is
    serving. Once none is, the server stops with the reason."""

    def __init__(self, serve: Serve, shared: Shared, listener: socket.socket) -> None:
        self._serve, self._dispatcher = serve, Dispatcher(listener)
        self._vacancies = [shared.for_worker(index) for index in range(len(shared.workers))]
        self._workers: list[_Worker] = []
        self._retired: list[Metric] = []  # what ended workers counted, so that no total falls
        self._start_at = 0.0

    def run(self, drain_seconds: float) -> None:
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        polled_at = time.monotonic()
        try:
            while not stopping.is_set():
                while self._vacancies and time.monotonic() >= self._start_at:
                    self._workers.append(_Worker(self._serve, self._vacancies.pop()))
                if all(worker.has_started for worker in self._workers):
                    self._dispatcher.start()  # any sooner, and the first would get every client
                ready = wait([worker.asking for worker in self._workers], timeout=0.2)
                for worker in [each for each in self._workers if each.asking in ready]:
                    if not stopping.is_set():  # Ctrl-C ends the workers too
                        self._hear(worker)
                if time.monotonic() - polled_at > POLL_SECONDS:
                    self._poll()
                    polled_at = time.monotonic()
        finally:
            self._dispatcher.close()
            for worker in self._workers:
                worker.hang_up()
                if not worker.has_started:
                    worker.process.terminate()
            deadline = time.monotonic() + drain_seconds + EXIT_SECONDS
            for worker in self._workers:
                worker.end(deadline - time.monotonic())

    def _hear(self, worker: _Worker) -> None:
        try:
            message = worker.asking.recv()
            if message in (METRICS, STATES):
                worker.asking.send(self._gather(message))
                return
        except (EOFError, OSError):
            message = None
        if message == STARTED:
            worker.has_started = True
            self._dispatcher.add(worker.channel, worker.shared.own)
        else:
            self._retire(worker, message)

    def _gather(self, question: str) -> list[Metric] | list[PoolState]:
        self._poll()
        if question == STATES:
            return [worker.state for worker in self._workers if worker.state]
        current = [family for worker in self._workers for family in worker.metrics]
        return metrics.add_up(self._retired + current)

    def _poll(self) -> None:
        serving = [worker for worker in self._workers if worker.has_started]
        for worker in serving:
            worker.missed_polls += 1
            with suppress(OSError):
                worker.answering.send(REPORT)
        deadline = time.monotonic() + ANSWER_SECONDS
        for worker in serving:
            with suppress(EOFError, OSError):
                while worker.missed_polls and worker.answering.poll(deadline - time.monotonic()):
                    worker.metrics, worker.state = worker.answering.recv()
                    worker.missed_polls -= 1
            if worker.missed_polls >= MISSED_POLLS:
                logger.error("Worker %s is hung", worker.process.pid)
                worker.process.kill()

    def _retire(self, worker: _Worker, error: EarmarkError | None) -> None:
        self._workers.remove(worker)
        self._dispatcher.remove(worker.channel)
        worker.hang_up()
        worker.end(ANSWER_SECONDS)
        worker.shared.forget_worker()
        self._vacancies.append(worker.shared)
        totals = [family for family in worker.metrics if family.type != "gauge"]
        self._retired = metrics.add_up(self._retired + totals)
        code = worker.process.exitcode or 0
        how = f"the signal {signal.strsignal(-code)!r}" if code < 0 else f"the status {code}"
        error = error or Unavailable(f"It ended with {how}.")
        if not worker.has_started:
            if not any(each.has_started for each in self._workers):
                raise Unavailable(f"No worker can start. {error}")
            self._start_at = time.monotonic() + RETRY_SECONDS
        logger.error("Worker %s will be replaced. %s", worker.process.pid, error)
