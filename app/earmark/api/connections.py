"""Spreads connections evenly: the supervisor accepts each, and hands it to the least busy worker.

Left to the kernel, a few long-lived connections often all reach the same worker.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import wait

from earmark.serving.shared import WorkerRecord

STUCK_SECONDS = 1  # a worker whose event loop has not run for this long is the last choice
RETRY_SECONDS = 0.01


class Dispatcher:
    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._lock = listener, threading.Lock()
        self._workers: dict[socket.socket, WorkerRecord] = {}
        self._is_closed = False
        self._thread = threading.Thread(target=self._accept, name="connections", daemon=True)

    def start(self) -> None:
        """Until then, connections wait in the listener's backlog."""
        if not self._thread.is_alive():
            self._listener.setblocking(False)
            self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        if self._thread.is_alive():
            self._thread.join()
        self._listener.close()

    def add(self, channel: socket.socket, worker: WorkerRecord) -> None:
        channel.setblocking(False)
        with self._lock:
            self._workers[channel] = worker

    def remove(self, channel: socket.socket) -> None:
        with self._lock:
            self._workers.pop(channel, None)

    def _accept(self) -> None:
        while not self._is_closed:
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError:
                wait([self._listener], timeout=0.1)
            except OSError:  # the client has left, or there is no descriptor for now
                time.sleep(RETRY_SECONDS)
            else:
                with connection:
                    while not self._hand_over(connection) and not self._is_closed:
                        time.sleep(RETRY_SECONDS)

    def _hand_over(self, connection: socket.socket) -> bool:
        now = time.monotonic()

        def load(channel: socket.socket) -> tuple[bool, bool, int]:
            worker = self._workers[channel]
            is_stuck = now - worker.ticked_at > STUCK_SECONDS
            connections = worker.connections + worker.sent - worker.received
            return is_stuck, worker.lacks_default, connections

        with self._lock:
            for channel in sorted(self._workers, key=load):
                with suppress(OSError):  # it is stopping, or far behind
                    socket.send_fds(channel, [b"c"], [connection.fileno()])
                    self._workers[channel].sent += 1
                    return True
        return False


def receive(channel: socket.socket) -> Iterator[socket.socket | None]:
    """The connections that wait for this worker, with None for one that it had no descriptor for.

    Raises `EOFError` once the supervisor has hung up.
    """
    with suppress(BlockingIOError):
        while True:
            message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            if not message:
                raise EOFError
            yield socket.socket(fileno=descriptors[0]) if descriptors else None
