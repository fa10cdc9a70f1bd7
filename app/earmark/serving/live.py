"""Live audio: raw PCM in as it arrives, and the lines of `ndjson` out."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.classifier import Model, Stream
from earmark.errors import InvalidAudio
from earmark.formats.exports import Writer
from earmark.inference.options import Options
from earmark.inference.results import Update, rounded
from earmark.serving.batcher import BatchedRunner
from earmark.serving.drift import DEAD_DBFS
from earmark.serving.jobs import Chunks
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service
from earmark.serving.shadows import CLIP_SECONDS, MAX_STREAM_CLIPS, Clip

Encoding = Literal["s16le", "f32le"]

BLOCK_SECONDS = 8  # a long message is taken in pieces, so that others need not wait for all of it
DEAD_SECONDS = 60
LOUDEST = 16.0  # beyond this, floats are not on the scale of -1 to 1


class LiveStream:
    """`add` is cheap enough for the event loop. It gathers messages until they could complete a
    frame, so that a stream of tiny ones takes a thread once a frame and not once a message."""

    def __init__(
        self,
        service: Service,
        model: LoadedModel,
        reference: str,
        options: Options,
        sample_rate: int,
        encoding: Encoding,
    ) -> None:
        self._batcher, self._limits = service.batcher, service.limits
        self._options, self._sample_rate = options, sample_rate
        self._dtype = np.dtype("<i2" if encoding == "s16le" else "<f4")
        self._writer = Writer("ndjson", options)
        self._gathered = bytearray()
        self._bytes = 0
        self._dead_seconds = 0.0
        self._warnings: list[str] = []  # from the versions that it has left
        self._shadows, self.reference = service.shadows, reference
        self._clip: Clip | None = None
        self._clip_seconds_left = 0.0
        self._start(model)

    @property
    def seconds(self) -> float:
        return self._bytes // self._dtype.itemsize / self._sample_rate

    @property
    def is_silent(self) -> bool:
        return self._dead_seconds >= DEAD_SECONDS

    def add(self, data: bytes) -> bool:
        """Returns whether it is time to `advance`. A message may end within a sample."""
        self._gathered += data
        self._bytes += len(data)
        self._limits.check_duration(self.seconds)
        return self.seconds + 1 / self._sample_rate >= self._due_seconds

    def advance(self) -> Chunks:
        whole = len(self._gathered) // self._dtype.itemsize
        data, self._gathered = self._gathered, self._gathered[whole * self._dtype.itemsize :]
        pcm, block = np.frombuffer(data, self._dtype, whole), BLOCK_SECONDS * self._sample_rate
        for start in range(0, whole, block):
            if start:
                yield b""
            samples = pcm[start : start + block]
            if self._dtype.kind == "f" and (np.abs(samples[np.isfinite(samples)]) > LOUDEST).any():
                raise InvalidAudio(
                    "The samples lie far outside -1 to 1. Scale them, or check `encoding`: "
                    "16-bit integers are s16le."
                )
            update = self._stream.push(samples)
            self._watch(samples)
            if self._due_seconds:
                self._due_seconds += len(update.table.starts) * self._hop_seconds
            if written := self._write(update):
                yield written

    def leave_version(self) -> Chunks:
        """Its last frame, and the events that are still going on."""
        yield self._write(self._stream.finish())
        assert self._stream.summary
        self._warnings += self._stream.summary.warnings

    def move_to(self, model: LoadedModel) -> bytes:
        """After `leave_version`. Returns the line that tells the client."""
        self._start(model)
        line = {"type": "model", **model.id._asdict(), "start": rounded(self._origin)}
        return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)

    def finish(self) -> Chunks:
        yield from self.advance()
        if not self.seconds:
            raise InvalidAudio("The stream ended with no audio. Send binary messages before `end`.")
        yield from self.leave_version()
        summary = self._stream.summary
        assert summary
        if self._gathered:
            self._warnings.append("The stream ended within a sample. Check its `encoding`.")
        audio = replace(
            summary.audio,
            duration=rounded(self.seconds),
            complete=not self._warnings,
            start_time=self._options.start_time,
        )
        self.model.count(summary)
        yield self._writer.write(replace(summary, audio=audio, warnings=self._warnings))
        self._shadows.compare_later(self._clip)

    def _start(self, model: LoadedModel) -> None:
        """The version hears the audio that is gathered, and all that follows."""
        manifest, options = model.bundle.manifest, self._options
        heard = (self._bytes - len(self._gathered)) // self._dtype.itemsize
        self.model, self._origin = model, heard / self._sample_rate
        if options.start_time:
            start_time = options.start_time + timedelta(seconds=self._origin)
            options = options.model_copy(update={"start_time": start_time})
        served = Model(model.bundle, BatchedRunner(self._batcher, model), model.id, self._limits)
        self._stream = Stream(served, self._sample_rate, options)
        self._hop_seconds = manifest.hop_samples(options.overlap) / manifest.network.sample_rate
        self._due_seconds = 0 if options.waveform else self._origin + manifest.network.frame_seconds

    def _watch(self, pcm: NDArray[Any]) -> None:
        seconds = len(pcm) / self._sample_rate
        is_float = self._dtype.kind == "f"
        samples = np.where(np.isfinite(pcm), pcm, 0) if is_float else pcm / np.float32(1 << 15)
        is_dead = self.model.drift.count_audio(samples, self._sample_rate) <= DEAD_DBFS
        self._dead_seconds = self._dead_seconds + seconds if is_dead else 0
        self.model.audio_seconds.inc(seconds)
        self._gather_clip(samples)

    def _gather_clip(self, samples: Floats) -> None:
        """For a shadow, each half minute of a stream counts as a request."""
        if self._clip_seconds_left <= 0:
            self._shadows.compare_later(self._clip)
            self._clip = self._shadows.begin(self.reference, MAX_STREAM_CLIPS)
            self._clip_seconds_left = CLIP_SECONDS
        self._clip_seconds_left -= len(samples) / self._sample_rate
        if self._clip:
            self._clip.add(samples, self._sample_rate)

    def _write(self, update: Update) -> bytes:
        self.model.drift.count_frames(update.table)
        return self._writer.write(_delayed(update, self._origin) if self._origin else update)


def _delayed(update: Update, seconds: float) -> Update:
    """Each version counts time from where it took over, and the client from the stream's start."""

    def later(time: float) -> float:
        return rounded(time + seconds)

    if waveform := update.waveform:
        spectrum = waveform.spectrum._replace(start=later(waveform.spectrum.start))
        waveform = waveform._replace(start=later(waveform.start), spectrum=spectrum)
    return replace(
        update,
        frames=[replace(f, start=later(f.start), end=later(f.end)) for f in update.frames],
        events=[replace(e, start=later(e.start), end=later(e.end)) for e in update.events],
        onsets=[replace(onset, start=later(onset.start)) for onset in update.onsets],
        waveform=waveform,
    )
