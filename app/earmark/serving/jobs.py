"""Classifying in time slices, so that a few threads serve recordings of any length."""

import time
from collections.abc import Generator
from contextlib import closing
from typing import BinaryIO

from earmark.audio.decode import Recording
from earmark.formats.exports import Format, Writer, options_for
from earmark.inference.classify import classify
from earmark.inference.options import Options
from earmark.inference.results import Summary, Update
from earmark.serving.admission import check_disk
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service

Chunks = Generator[bytes, None, None]

FIRST_SLICE_SECONDS = 0.05  # so that a short clip is done in one, and queues only once
SLICE_SECONDS = 0.01
SLICE_BYTES = 1 << 19
BLOCKS_BETWEEN_DISK_CHECKS = 8


class Job:
    """Any thread may give it a time slice, one at a time. An empty chunk marks a place to pause."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._slice_seconds = FIRST_SLICE_SECONDS
        self.cancelled = False  # the next time slice, or the one under way, then only tidies up
        self.finished = False

    def run_slice(self) -> bytes:
        """Works for a short while, and returns what is ready to be sent."""
        deadline, self._slice_seconds = time.monotonic() + self._slice_seconds, SLICE_SECONDS
        ready: list[bytes] = []
        size = 0
        self.finished = True  # unless it pauses
        while not self.cancelled and (chunk := next(self._chunks, None)) is not None:
            if chunk:
                ready.append(chunk)
                size += len(chunk)
            if size >= SLICE_BYTES or (not chunk and time.monotonic() >= deadline):
                self.finished = False
                break
        else:
            self._chunks.close()
        return b"".join(ready)


def classify_file(
    service: Service, file: BinaryIO, model: LoadedModel, options: Options
) -> Generator[Update | Summary, None, None]:
    with Recording(file, service.limits) as recording, service.batcher.scorer(model) as scorer:
        ahead = 2 * model.runner.workers
        for item in classify(recording, model.id, model.bundle, scorer, options, ahead):
            if isinstance(item, Summary):
                model.audio_seconds.inc(item.audio.duration)
                model.count(item)
            yield item


def export_file(
    service: Service, file: BinaryIO, model: LoadedModel, options: Options, format: Format
) -> Chunks:
    items = classify_file(service, file, model, options_for(format, options))
    with closing(items), Writer(format, options) as writer:
        for count, item in enumerate(items, 1):
            if count % BLOCKS_BETWEEN_DISK_CHECKS == 0 and format != "ndjson":
                check_disk(0, service.settings.min_free_disk_bytes)  # its result is growing
            yield b""
            yield writer.write(item)
        yield from writer.rest()
