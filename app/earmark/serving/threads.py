"""A fixed set of threads. A hop through an executor's futures costs several times as much."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue

logger = logging.getLogger(__name__)


class Threads:
    """Runs tasks in the order given. They are daemons, so a hung task cannot hold up an exit."""

    def __init__(self, count: int, name: str) -> None:
        self._tasks = SimpleQueue[Callable[[], object] | None]()
        self._threads = [
            threading.Thread(target=self._work, name=f"{name}-{index}", daemon=True)
            for index in range(count)
        ]
        for thread in self._threads:
            thread.start()

    def run(self, task: Callable[[], object]) -> None:
        self._tasks.put(task)

    def close(self) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join(timeout=1)

    def _work(self) -> None:
        while task := self._tasks.get():
            try:
                task()
            except Exception:
                logger.exception("A background task failed")
            del task  # it may hold an upload, or a version that is no longer served
