"""Live audio: raw PCM in as it arrives, and the lines of `ndjson` out."""

from dataclasses import replace
from typing import Literal

import numpy as np

from earmark.classifier import Model, Stream
from earmark.errors import InvalidAudio
from earmark.formats.exports import Writer
from earmark.inference.options import Options
from earmark.serving.batcher import BatchedRunner
from earmark.serving.jobs import Chunks
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service

Encoding = Literal["s16le", "f32le"]

BLOCK_SECONDS = 8  # a long message is taken in pieces, so that others need not wait for all of it
LOUDEST = 16.0  # beyond this, floats are not on the scale of -1 to 1


class LiveStream:
    """`add` is cheap enough for the event loop. It gathers messages until they could complete a
    frame, so that a stream of tiny ones takes a thread once a frame and not once a message."""

    def __init__(
        self,
        service: Service,
        model: LoadedModel,
        options: Options,
        sample_rate: int,
        encoding: Encoding,
    ) -> None:
        manifest = model.bundle.manifest
        self._model, self._limits, self._sample_rate = model, service.limits, sample_rate
        self._dtype = np.dtype("<i2" if encoding == "s16le" else "<f4")
        served = Model(
            model.bundle, BatchedRunner(service.batcher, model), model.id, service.limits
        )
        self._stream = Stream(served, sample_rate, options)
        self._writer = Writer("ndjson", options)
        self._hop_seconds = manifest.hop_samples(options.overlap) / manifest.network.sample_rate
        self._due_seconds = 0 if options.waveform else manifest.network.frame_seconds
        self._gathered = bytearray()
        self._bytes = 0

    @property
    def seconds(self) -> float:
        return self._bytes // self._dtype.itemsize / self._sample_rate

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
            self._model.audio_seconds.inc(len(samples) / self._sample_rate)
            if self._due_seconds:
                self._due_seconds += len(update.table.starts) * self._hop_seconds
            if written := self._writer.write(update):
                yield written

    def finish(self) -> Chunks:
        yield from self.advance()
        if not self.seconds:
            raise InvalidAudio("The stream ended with no audio. Send binary messages before `end`.")
        yield self._writer.write(self._stream.finish())
        summary = self._stream.summary
        assert summary
        if self._gathered:
            summary.warnings.append("The stream ended within a sample. Check its `encoding`.")
            summary = replace(summary, audio=replace(summary.audio, complete=False))
        self._model.count(summary)
        yield self._writer.write(summary)
