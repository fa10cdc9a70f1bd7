"""One recording's way from samples to results. It does no I/O and starts no thread."""

from collections import Counter, deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
from earmark.audio.framing import Framer, Stretch, audible
from earmark.audio.info import AudioInfo
from earmark.audio.resample import Resampler
from earmark.inference.aggregation import Aggregator, probabilities
from earmark.inference.events import EventFinder, event_thresholds
from earmark.inference.listing import list_frames
from earmark.inference.options import Options
from earmark.inference.results import (
    NO_CLASS,
    Audio,
    FrameTable,
    ModelId,
    Summary,
    Update,
    rounded,
)
from earmark.inference.unknown import Judge
from earmark.inference.waveform import Outline
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Pending, Scorer, Span

# Long enough for frames to share their work, and short enough for requests to take turns.
SPAN_SECONDS = 16
MIN_SPAN_FRAMES = 2


class _Submission(NamedTuple):
    starts: Indices  # in the recording, of silent frames too
    audible: NDArray[np.bool_]
    scores: Pending | None  # None where every frame is silent


class Pipeline:
    """`push` each block, `finish`, then ask for the `summary`.

    live: score each frame as soon as it is whole, rather than gather audio into spans.
    ahead: submissions that may stay pending after `push`, so that one recording keeps every
        worker busy.
    started_at: the recorder's clock, which `options.start_time` overrides.
    """

    def __init__(
        self,
        bundle: Bundle,
        scorer: Scorer,
        options: Options,
        *,
        live: bool = False,
        ahead: int = 0,
        started_at: datetime | None = None,
    ) -> None:
        manifest = self._manifest = bundle.manifest
        self._scorer, self._options, self._ahead = scorer, options, ahead
        self._widths = len(manifest.labels), manifest.network.embedding_width, len(manifest.labels)
        self._labels = np.array(manifest.labels, object)
        self._started_at = options.start_time or started_at
        rate = self._sample_rate = manifest.network.sample_rate
        frame = self._frame_samples = manifest.network.frame_samples
        hop = manifest.hop_samples(options.overlap)
        span_frames = max(MIN_SPAN_FRAMES, (SPAN_SECONDS * rate - frame) // hop + 1)

        self._resampler = Resampler(rate)
        self._framer = Framer(frame, hop, manifest.padding, span_frames, eager=live)
        self._outline = Outline(rate) if options.waveform else None
        thresholds = event_thresholds(manifest, options)
        self._judge = Judge(bundle, hop, thresholds, options.hysteresis)
        self._aggregator = Aggregator(options.aggregate or manifest.aggregate, manifest)
        self._finder = EventFinder(manifest.labels, thresholds, options)
        self._pending = deque[_Submission]()
        self._samples_by_rate = Counter[int]()
        self._no_frames = self._frames(_Submission(np.empty(0, np.int64), np.empty(0, bool), None))

    @property
    def duration(self) -> float:
        """Seconds pushed so far."""
        return sum(samples / rate for rate, samples in self._samples_by_rate.items())

    def push(self, samples: Floats, sample_rate: int) -> Update:
        """Takes a mono block of any length, which must not be written to afterwards."""
        self._samples_by_rate[sample_rate] += len(samples)
        return self._advance(self._resampler.push(samples, sample_rate), last=False)

    def finish(self) -> Update:
        return self._advance(self._resampler.flush(), last=True)

    def summary(self, model: ModelId, info: AudioInfo) -> Summary:
        audio = Audio(
            rounded(info.duration), info.sample_rate, info.channels, info.complete, self._started_at
        )
        if not self._aggregator.frames:
            return Summary(model, audio, None, {}, list(info.warnings))
        values, ranking = self._aggregator.result()
        listed = ranking[: self._options.top_k or None].tolist()
        # The judge takes the first of equal values, so put the winner of a tie just ahead.
        untied = values.copy()
        untied[listed[0]] = np.nextafter(untied[listed[0]], np.float32(2))
        chosen = self._judge.label(untied)
        if chosen is not None and chosen not in listed:
            listed.append(chosen)
        named = dict(zip(self._labels[listed], map(rounded, values[listed].tolist()), strict=True))
        label = None if chosen is None else self._labels[chosen]
        return Summary(model, audio, label, named, list(info.warnings))

    def _advance(self, samples: Floats, *, last: bool) -> Update:
        parts: list[FrameTable] = []
        for stretch in self._framer.push(samples):
            self._submit([stretch])
            parts += self._collect(self._ahead)
        if last and self.duration:
            self._submit(self._framer.finish())
        parts += self._collect(0 if last else self._ahead)

        table = FrameTable.join(parts or [self._no_frames])
        events = self._finder.push(table) if parts else []
        if last:
            events += self._finder.finish()
        if self._started_at:
            for event in events:
                event.start_time = self._started_at + timedelta(seconds=event.start)
                event.end_time = self._started_at + timedelta(seconds=event.end)
        listed = parts and self._options.frames
        frames = list_frames(table, self._labels, self._options.top_k) if listed else []
        waveform = self._outline.push(samples, last=last) if self._outline else None
        return Update(frames, events, table, waveform)

    def _submit(self, stretches: Sequence[Stretch]) -> None:
        if not stretches:
            return
        floor = self._manifest.silent_peak
        heard = [audible(stretch, self._frame_samples, floor) for stretch in stretches]
        spans = []
        for stretch, mask in zip(stretches, heard, strict=True):
            if len(starts := stretch.starts[mask]):
                first, end = starts[0], starts[-1] + self._frame_samples
                spans.append(Span(stretch.samples[first:end], starts - first))
        self._pending.append(
            _Submission(
                np.concatenate([stretch.offset + stretch.starts for stretch in stretches]),
                np.concatenate(heard),
                self._scorer.submit(spans) if spans else None,
            )
        )

    def _collect(self, keep: int) -> list[FrameTable]:
        """Waits until at most `keep` submissions are pending. Takes others that are done too."""
        parts = []
        while self._pending and (
            len(self._pending) > keep
            or (scores := self._pending[0].scores) is None
            or scores.done()
        ):
            parts.append(self._frames(self._pending.popleft()))
        return parts

    def _frames(self, submission: _Submission) -> FrameTable:
        starts, heard, pending = submission
        logits, embeddings, table = (np.zeros((len(starts), n), np.float32) for n in self._widths)
        classes = np.full(len(starts), NO_CLASS)
        if pending is not None:
            logits[heard], embeddings[heard] = scores = pending.result()
            table[heard] = rows = probabilities(scores.logits, self._manifest)
            classes[heard] = np.where(self._judge.push(scores, rows), rows.argmax(axis=1), NO_CLASS)
            self._aggregator.push(rows)
        lasts = starts + self._frame_samples
        # Resampling rounds the recording's length.
        ends = np.where(lasts < self._framer.total_samples, lasts / self._sample_rate, np.inf)
        ends = np.minimum(ends, self.duration)
        return FrameTable(
            starts / self._sample_rate, ends, heard, logits, embeddings, table, classes
        )
