"""Reading one source for ever, in a thread of its own, so that arrivals are timed truly."""

import random
import threading
import time
from contextlib import closing
from queue import Queue
from typing import NamedTuple

from earmark.arrays import Floats
from earmark.audio.clock import parse_zone
from earmark.audio.limits import AudioLimits
from earmark.errors import EarmarkError, InvalidAudio
from earmark.inference.options import Options
from earmark.live.clock import Clock
from earmark.live.sources import Source

QUEUED_BLOCKS = 300  # half a minute or more
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 10
STEADY_SECONDS = 10  # a connection that lasts this long starts the waits afresh


class Block(NamedTuple):
    start: float  # in seconds of all the source's audio
    samples: Floats
    sample_rate: int
    clock: Clock  # each connection has its own
    due: float  # when it could first be classified, by `time.monotonic`

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate


class BackOff:
    def __init__(self) -> None:
        self._seconds, self._last_try = FIRST_WAIT_SECONDS, time.monotonic()

    def wait(self, stopped: threading.Event, *, worked: bool = False) -> None:
        """Twice as long after each failure. Sources that were lost together come back apart."""
        if worked and time.monotonic() - self._last_try > STEADY_SECONDS:
            self._seconds = FIRST_WAIT_SECONDS
        stopped.wait(self._seconds * random.uniform(0.7, 1))
        self._seconds = min(2 * self._seconds, LONGEST_WAIT_SECONDS)
        self._last_try = time.monotonic()


class Reader(threading.Thread):
    """Queues blocks, and the error that ends each connection. None is the end of stdin."""

    def __init__(
        self, source: Source, options: Options, limits: AudioLimits, stopped: threading.Event
    ) -> None:
        super().__init__(daemon=True)  # nothing can interrupt FFmpeg's wait for stdin
        self._source, self._options, self._limits = source, options, limits
        self._stop_asked, self._position = stopped, 0.0
        self.queue = Queue[Block | Exception | None](QUEUED_BLOCKS)

    def run(self) -> None:
        back_off = BackOff()
        while not self._stop_asked.is_set():
            before = self._position
            try:
                self._read()
                self.queue.put(None if self._source.is_stdin else InvalidAudio("Its stream ended."))
            except EarmarkError as error:
                self.queue.put(error)
            except Exception as error:  # its text may hold the address
                self.queue.put(InvalidAudio(f"It cannot be read ({type(error).__name__})."))
            if self._source.is_stdin:
                return
            back_off.wait(self._stop_asked, worked=self._position > before)

    def _read(self) -> None:
        options = self._options
        zone = parse_zone(options.timezone) if options.timezone else None
        clock = Clock(self._source.backlog_seconds, zone, options.start_time)
        with closing(self._source.blocks(self._limits)) as blocks:
            for samples, rate in blocks:
                if self._stop_asked.is_set():
                    return
                start, arrival = self._position, time.monotonic()
                self._position += len(samples) / rate
                due = max(arrival, clock.add(start, self._position, arrival))
                self.queue.put(Block(start, samples, rate, clock, due))
