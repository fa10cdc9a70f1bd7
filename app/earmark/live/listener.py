"""Listening to several sources at once, with whichever version a reference means now."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import compress

from earmark.audio.limits import AudioLimits
from earmark.errors import EarmarkError
from earmark.inference.labels import Labeller
from earmark.inference.options import Options
from earmark.live.models import Latest, Version
from earmark.live.monitor import Monitor
from earmark.live.reports import Report, Tell, Warn, now
from earmark.live.saving import ClipFolder
from earmark.live.sources import Source

FOLLOW_SECONDS = 2  # between looks at the registry
HANG_UP_SECONDS = 1


class Listener:
    """Making one loads the model, and refuses options that name a class which it lacks."""

    def __init__(self, latest: Latest, options: Options, limits: AudioLimits, warn: Warn) -> None:
        self._latest, self._options, self._limits, self._warn = latest, options, limits, warn
        self._version = latest()
        self._first_report = self._describe(self._version)
        self._trouble = ""
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def run(
        self, sources: Sequence[Source], clips: ClipFolder | None, outputs: Sequence[Tell]
    ) -> None:
        """Until `stop`, or until stdin ends if it is the only source."""
        lock, failures = threading.Lock(), list[OSError]()

        def tell(report: Report) -> None:
            with lock:
                for output in outputs:
                    try:
                        output(report)
                    except OSError as error:  # as after `| head`: the others still need each end
                        failures.append(error)
                        self.stop()

        tell(self._first_report)
        shared = self._options, self._limits, clips, tell, self._stopped
        monitors = [Monitor(source, lambda: self._version, *shared) for source in sources]
        with ThreadPoolExecutor(len(monitors)) as threads:
            running = {threads.submit(monitor.run) for monitor in monitors}
            try:
                while running:
                    ended, running = wait(running, FOLLOW_SECONDS, FIRST_EXCEPTION)
                    for each in ended:
                        each.result()
                    if running:
                        self._follow(tell)
            finally:
                self.stop()
        deadline = time.monotonic() + HANG_UP_SECONDS
        for monitor in monitors:
            monitor.reader.join(max(0, deadline - time.monotonic()))
        if failures:
            raise failures[0]

    def _follow(self, tell: Tell) -> None:
        try:
            if (version := self._latest()) is not self._version:
                tell(self._describe(version))
                self._version = version
            self._trouble = ""
        except EarmarkError as error:
            if str(error) != self._trouble:
                self._trouble = str(error)
                self._warn("Staying with {}:{}. {}".format(*self._version.id, error))

    def _describe(self, version: Version) -> Report:
        labeller = Labeller(version.manifest, self._options)
        labels = [*compress(version.manifest.labels, labeller.wanted & ~labeller.excluded)]
        time = now(self._options.timezone)
        return {"type": "model", "time": time, **version.id._asdict(), "labels": labels}
