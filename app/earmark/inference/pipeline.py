"""One recording's way from samples to results. It does no I/O and starts no thread."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
from earmark.audio.clock import parse_zone
from earmark.audio.framing import Framer, Stretch, audible
from earmark.audio.info import AudioInfo
from earmark.audio.resample import Resampler
from earmark.errors import InvalidInput
from earmark.inference.aggregation import Aggregator
from earmark.inference.edges import EdgeFinder
from earmark.inference.events import EventFinder
from earmark.inference.labels import Labeller
from earmark.inference.listing import list_frames
from earmark.inference.options import Options
from earmark.inference.probabilities import probabilities
from earmark.inference.results import Audio, FrameTable, ModelId, Summary, Update, rounded
from earmark.inference.waveform import Outline
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Pending, Scorer, Span

# Long enough for frames to share their work, and short enough for requests to alternate.
SPAN_SECONDS = 16
MIN_SPAN_FRAMES = 2

NO_CLOCK = AudioInfo(0, 0, 0)


class EmbedOptions(Options):
    """Asks for the frames' embeddings alone: the pipeline then gives no labels and no events."""


class _Submission(NamedTuple):
    starts: Indices  # in the framer's samples, of silent frames too
    audible: NDArray[np.bool_]
    scores: Pending | None  # None where every frame is silent


class Pipeline:
    """`push` each block, `finish`, then ask for the `summary`.

    live: score each frame as soon as it is whole, rather than gather audio into spans.
    ahead: submissions that may stay pending after `push`, so that one recording keeps every
        worker busy.
    info: has the recorder's clock, which `options.start_time` overrides.
    """

    def __init__(
        self,
        bundle: Bundle,
        scorer: Scorer,
        options: Options,
        *,
        live: bool = False,
        ahead: int = 0,
        info: AudioInfo = NO_CLOCK,
    ) -> None:
        manifest = self._manifest = bundle.manifest
        self._labelling = not isinstance(options, EmbedOptions)
        if self._labelling and not manifest.labels:
            raise InvalidInput(
                "This version has no trained classes, so it gives only embeddings. Train a head "
                "on it with `earmark train DATASET --from REF`.",
                code="no_classes",
            )
        self._bundle, self._scorer, self._options = bundle, scorer, options
        self._live, self._ahead = live, ahead
        self._sample_rate = manifest.network.sample_rate
        self._frame_samples = manifest.network.frame_samples
        self._labels = np.array(manifest.labels, object)
        self._widths = len(manifest.labels), manifest.network.embedding_width
        self._set_clock(info)

        self._resampler = Resampler(self._sample_rate)
        self._labeller = labeller = Labeller(manifest, options)
        self._aggregator = Aggregator(options.aggregate or manifest.aggregate, manifest, labeller)
        self._outline = None
        if options.waveform:
            thresholds = map(rounded, labeller.thresholds.tolist())
            named = dict(zip(manifest.labels, thresholds, strict=True))
            self._outline = Outline(self._sample_rate, named)
        self._pending: deque[_Submission] = deque()
        self._samples_by_rate: defaultdict[int, int] = defaultdict(int)
        self._start_framing()

    @property
    def duration(self) -> float:
        """Seconds pushed so far."""
        return sum(samples / rate for rate, samples in self._samples_by_rate.items())

    def push(self, samples: Floats, sample_rate: int) -> Update:
        """Takes a mono block of any length, which must not be written to afterwards."""
        self._samples_by_rate[sample_rate] += len(samples)
        return self._advance(self._resampler.push(samples, sample_rate))

    def skip(self, info: AudioInfo) -> Update:
        """The recorder left out time here, as `info` says. No frame or event spans that."""
        self._set_clock(info)
        update = self._advance(self._resampler.flush(), cut=True)
        self._start_framing()
        return update

    def finish(self) -> Update:
        return self._advance(self._resampler.flush(), cut=True, last=True)

    def summary(self, model: ModelId, info: AudioInfo) -> Summary:
        start, end = self._clock.started_at, None
        if start:
            end = replace(info, started_at=start).clock_time(info.duration)
        duration = rounded(info.duration)
        audio = Audio(duration, info.sample_rate, info.channels, info.complete, start, end)
        label, named, unknown = None, {}, 1.0
        if self._aggregator.frames:
            values, unknown, ranking, chosen = self._aggregator.result()
            listed = ranking[: self._options.top_k or None].tolist()
            if chosen is not None:
                label, listed = self._labels[chosen], [*listed, chosen]
            named = {self._labels[index]: rounded(values.item(index)) for index in listed}
        estimate = rounded(unknown) if self._manifest.unknown else None
        return Summary(model, audio, label, named, estimate, list(info.warnings))

    def _set_clock(self, info: AudioInfo) -> None:
        start, zone = self._options.start_time or info.started_at, self._options.timezone
        if start and zone and not start.tzinfo:
            start = start.replace(tzinfo=parse_zone(zone))
        self._clock = info if start is info.started_at else replace(info, started_at=start)

    def _start_framing(self) -> None:
        manifest, rate, frame = self._manifest, self._sample_rate, self._frame_samples
        hop = manifest.hop_samples(self._options.overlap)
        span_frames = max(MIN_SPAN_FRAMES, (SPAN_SECONDS * rate - frame) // hop + 1)
        self._origin = self.duration
        self._framer = Framer(frame, hop, manifest.padding, span_frames, eager=self._live)
        self._edges = EdgeFinder(rate, self._origin)
        self._finder = EventFinder(manifest.labels, self._labeller, self._edges, self._options)

    def _advance(self, samples: Floats, *, cut: bool = False, last: bool = False) -> Update:
        parts: list[FrameTable] = []
        for stretch in self._framer.push(samples):
            self._submit([stretch])
            parts += self._collect(self._ahead)
        if cut and self.duration > self._origin:
            self._submit(self._framer.finish())
        if self._labelling:
            self._edges.push(samples, last=cut)
        parts += self._collect(0 if cut else self._ahead)

        table = FrameTable.join(parts) if parts else _no_frames(*self._widths)
        if not self._labelling:
            return Update([], [], table, [], None)
        onsets, events = self._finder.push(table) if parts else ([], [])
        if cut:
            events += self._finder.finish()
        for onset in onsets:
            onset.start_time = self._clock.clock_time(onset.start)
        for event in events:
            event.start_time = self._clock.clock_time(event.start)
            event.end_time = self._clock.clock_time(event.end, end=True)
        frames = []
        if parts and self._options.frames:
            top_k, can_tell = self._options.top_k, self._manifest.unknown is not None
            frames = list_frames(table, self._labels, top_k, with_unknown=can_tell)
        waveform = self._outline.push(samples, last=last) if self._outline else None
        return Update(frames, events, table, onsets, waveform)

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
        times = self._origin + starts / self._sample_rate
        lasts = starts + self._frame_samples
        # Resampling rounds the recording's length.
        ends = np.where(lasts < self._framer.total_samples, lasts / self._sample_rate, np.inf)
        ends = np.minimum(self._origin + ends, self.duration)
        if pending is None:
            return FrameTable.silent(times, ends, *self._widths)
        scores = pending.result()
        columns: list[NDArray[Any]] = [*scores]
        if self._labelling:
            rows = probabilities(scores, self._bundle)
            self._aggregator.push(*rows, chosen := self._labeller.of_frames(*rows))
            columns += *rows, chosen
            if len(chosen) == len(starts):
                return FrameTable(times, ends, heard, *columns)
        table = FrameTable.silent(times, ends, *self._widths)._replace(audible=heard)
        outputs: tuple[NDArray[Any], ...] = table[3:]  # from the logits on
        for column, values in zip(outputs, columns, strict=False):
            column[heard] = values
        return table


@cache
def _no_frames(classes: int, width: int) -> FrameTable:
    return FrameTable.silent(np.empty(0), np.empty(0), classes, width)
