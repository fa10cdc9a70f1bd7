"""One source's audio through the current version, and reports of all that happens to it."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty

import numpy as np

from earmark.audio.limits import AudioLimits
from earmark.audio.resample import NOTHING
from earmark.errors import InvalidAudio, Unavailable
from earmark.inference.options import Options
from earmark.live.models import Session, Version
from earmark.live.reader import BackOff, Block, Reader
from earmark.live.reports import Report, Tell, now
from earmark.live.saving import ClipFolder, Recorder
from earmark.live.sounds import Sounds
from earmark.live.sources import STALLED, TIMEOUT_SECONDS, Source

POLL_SECONDS = 0.1
MAX_LAG_SECONDS, CAUGHT_UP_SECONDS = 10, 1
SILENT_SECONDS, SILENT_RANGE = 30, 2e-4  # samples within -80 dBFS are a muted microphone's


@dataclass
class _Span:
    """Audio with no gap, at one sample rate, through one version."""

    version: Version
    sample_rate: int
    session: Session
    sounds: Sounds
    recorder: Recorder | None


class Monitor:
    def __init__(
        self,
        source: Source,
        version: Callable[[], Version],
        options: Options,
        limits: AudioLimits,
        clips: ClipFolder | None,
        tell: Tell,
        stopped: threading.Event,
    ) -> None:
        self._source, self._version, self._clips = source, version, clips
        self._tell, self._stopped = tell, stopped
        self.reader = Reader(source, options, limits, stopped)
        self._timezone = options.timezone
        # The frames must list every class, and clock times come from the source's own clock.
        asked = {"onsets": True, "top_k": 0, "start_time": None, "timezone": None}
        self._options = options.model_copy(update=asked)
        self._span: _Span | None = None
        self._status = ("", "")
        self._silent_seconds = self._skipped_seconds = 0.0
        self._last_arrival = time.monotonic()

    def run(self) -> None:
        """Until it is stopped, or stdin ends."""
        self.reader.start()
        back_off = BackOff()
        try:
            while not self._stopped.is_set():
                try:
                    if not self._step():
                        break
                except Unavailable as error:
                    worked = self._status[0] != "lost"
                    self._end_span(finish=False)
                    self._set_status("lost", str(error))
                    back_off.wait(self._stopped, worked=worked)
        finally:
            self._end_span()
        self._report_skip()
        self._set_status("stopped")

    def _step(self) -> bool:
        """Returns whether more may come."""
        try:
            item = self.reader.queue.get(timeout=POLL_SECONDS)
        except Empty:
            self._idle()
            return True
        self._last_arrival = time.monotonic()
        if isinstance(item, Block):
            self._hear(item)
        elif item and self._source.is_stdin:
            raise InvalidAudio(
                f"Stdin cannot be read: {item} For 16-bit samples with no header, give "
                "--sample-rate. Redirect an MP4 file with <, since a pipe cannot seek."
            )
        elif item:
            self._end_span()
            self._set_status("lost", str(item))
        return item is not None

    def _idle(self) -> None:
        if self._status[0] != "lost" and time.monotonic() - self._last_arrival > TIMEOUT_SECONDS:
            self._end_span()
            self._set_status("lost", STALLED)
        elif span := self._span:
            self._report_sounds(span, span.sounds.add(span.session.push(NOTHING)))

    def _hear(self, block: Block) -> None:
        allowed = CAUGHT_UP_SECONDS if self._skipped_seconds else MAX_LAG_SECONDS
        if time.monotonic() - block.due > allowed:
            self._end_span()
            self._skipped_seconds += block.seconds
            return
        self._report_skip()
        span = self._span_for(block)
        is_silent = np.ptp(block.samples) < SILENT_RANGE
        self._silent_seconds = self._silent_seconds + block.seconds if is_silent else 0
        if self._silent_seconds < SILENT_SECONDS:
            self._set_status("listening")
        else:
            self._set_status("silent", f"It has sent only silence for {SILENT_SECONDS} seconds.")
        if span.recorder:
            span.recorder.add(block.start, block.samples)
        self._report_sounds(span, span.sounds.add(span.session.push(block.samples)))

    def _span_for(self, block: Block) -> _Span:
        span, version, options = self._span, self._version(), self._options
        if span and span.version is version and span.sample_rate == block.sample_rate:
            return span
        self._end_span()
        session = version.open(block.sample_rate, options)
        sounds = Sounds(version, options, block.clock, block.start)
        delay = 2 * version.manifest.network.frame_seconds + options.merge_gap + MAX_LAG_SECONDS
        recorder = Recorder(self._clips, block.sample_rate, delay) if self._clips else None
        self._span = _Span(version, block.sample_rate, session, sounds, recorder)
        return self._span

    def _end_span(self, *, finish: bool = True) -> None:
        span, self._span = self._span, None
        if span and finish:
            with suppress(Unavailable):
                self._report_sounds(span, span.sounds.add(span.session.finish()))
        if span:
            self._report_sounds(span, span.sounds.end_all())

    def _report_sounds(self, span: _Span, reports: Iterable[Report]) -> None:
        for fields in reports:
            report = {"type": fields["type"], "source": self._source.name, **fields}
            if span.recorder:
                span.recorder.see(report)
            self._tell(report)

    def _report_skip(self) -> None:
        if self._skipped_seconds:
            self._report("skipped", seconds=round(self._skipped_seconds, 3))
            self._skipped_seconds = 0

    def _set_status(self, status: str, detail: str = "") -> None:
        if (status, detail) != self._status:
            self._status = status, detail
            self._report("status", status=status, **({"detail": detail} if detail else {}))

    def _report(self, kind: str, **fields: object) -> None:
        self._tell(
            {"type": kind, "source": self._source.name, "time": now(self._timezone), **fields}
        )
