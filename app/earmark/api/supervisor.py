"""Keeps several worker processes running, and adds up their metrics.

They talk through pipes. Nothing is kept in files, so neither a full disk nor a cleaner of temporary
files can disturb them.
"""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from prometheus_client import Metric

from earmark.errors import EarmarkError, Unavailable
from earmark.serving import metrics

logger = logging.getLogger(__name__)

POLL_SECONDS = 5
ANSWER_SECONDS = 3
MISSED_POLLS = 6  # in a row, after which a worker counts as hung
RETRY_SECONDS = 5
STARTED, METRICS = "started", "metrics"


class SupervisorLink:
    """A worker's ends of its two pipes: one for what it asks, and one for what it is asked."""

    def __init__(self, asking: Connection, answering: Connection) -> None:
        self._asking, self._answering, self._lock = asking, answering, threading.Lock()

    def report_started(self, stop: Callable[[], None]) -> None:
        """Calls `stop` once the supervisor hangs up, or is killed."""

        def answer() -> None:
            with suppress(EOFError, OSError):
                while self._answering.recv():
                    self._answering.send(metrics.own_metrics())
            stop()

        threading.Thread(target=answer, name="supervisor", daemon=True).start()
        with suppress(OSError):
            self._asking.send(STARTED)

    def collect(self) -> list[Metric]:
        """The metrics of all the workers."""
        try:
            with self._lock:
                self._asking.send(METRICS)
                families: list[Metric] = self._asking.recv()
        except (EOFError, OSError):
            raise Unavailable("The server is stopping. Try again.", code="stopping") from None
        return families


Serve = Callable[[SupervisorLink], None]


def _work(serve: Serve, asking: Connection, answering: Connection) -> None:
    try:
        serve(SupervisorLink(asking, answering))
    except KeyboardInterrupt:
        pass
    except EarmarkError as error:
        with suppress(OSError):
            asking.send(error)
        sys.exit(1)


class _Worker:
    def __init__(self, serve: Serve) -> None:
        context = multiprocessing.get_context("spawn")
        (self.asking, asking), (self.answering, answering) = context.Pipe(), context.Pipe()
        with asking, answering:
            self.process = context.Process(target=_work, args=(serve, asking, answering))
            self.process.start()
        self.has_started, self.missed_polls = False, 0
        self.metrics: list[Metric] = []

    def hang_up(self) -> None:
        self.asking.close()
        self.answering.close()


class Supervisor:
    """Replaces a worker that ends. One that cannot start is tried again for as long as another is
    serving. Once none is, the server stops with the reason."""

    def __init__(self, serve: Serve, count: int) -> None:
        self._serve, self._count = serve, count
        self._workers: list[_Worker] = []
        self._retired: list[Metric] = []  # what ended workers counted, so that no total falls
        self._start_at = 0.0

    def run(self, stop_listening: Callable[[], None]) -> None:
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        polled_at = time.monotonic()
        try:
            while not stopping.is_set():
                while len(self._workers) < self._count and time.monotonic() >= self._start_at:
                    self._workers.append(_Worker(self._serve))
                ready = wait([worker.asking for worker in self._workers], timeout=0.2)
                for worker in [each for each in self._workers if each.asking in ready]:
                    if not stopping.is_set():  # Ctrl-C ends the workers too
                        self._hear(worker)
                if time.monotonic() - polled_at > POLL_SECONDS:
                    self._poll()
                    polled_at = time.monotonic()
        finally:
            stop_listening()
            for worker in self._workers:
                worker.hang_up()
                if not worker.has_started:
                    worker.process.terminate()
            for worker in self._workers:
                worker.process.join()

    def _hear(self, worker: _Worker) -> None:
        try:
            message = worker.asking.recv()
            if message == METRICS:
                self._poll()
                current = [family for each in self._workers for family in each.metrics]
                worker.asking.send(metrics.add_up(self._retired + current))
        except (EOFError, OSError):
            message = None
        if message == STARTED:
            worker.has_started = True
        elif message != METRICS:
            self._retire(worker, message)

    def _poll(self) -> None:
        serving = [worker for worker in self._workers if worker.has_started]
        for worker in serving:
            worker.missed_polls += 1
            with suppress(OSError):
                worker.answering.send(METRICS)
        deadline = time.monotonic() + ANSWER_SECONDS
        for worker in serving:
            with suppress(EOFError, OSError):
                while worker.missed_polls and worker.answering.poll(deadline - time.monotonic()):
                    worker.metrics = worker.answering.recv()
                    worker.missed_polls -= 1
            if worker.missed_polls >= MISSED_POLLS:
                logger.error("Worker %s is hung", worker.process.pid)
                worker.process.kill()

    def _retire(self, worker: _Worker, error: EarmarkError | None) -> None:
        self._workers.remove(worker)
        worker.hang_up()
        worker.process.join(ANSWER_SECONDS)
        worker.process.kill()
        worker.process.join()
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
