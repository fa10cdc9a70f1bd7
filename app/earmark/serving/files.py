"""An uploaded file's way through the pipeline."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import BinaryIO, NamedTuple

from earmark.arrays import Floats
from earmark.audio.decode import Recording
from earmark.formats.exports import Format, Writer, options_for
from earmark.inference.classify import classify
from earmark.inference.options import Options
from earmark.inference.results import Summary, Update
from earmark.serving.admission import check_disk
from earmark.serving.jobs import Chunks, Job
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service
from earmark.serving.shadows import Clip

BLOCKS_BETWEEN_DISK_CHECKS = 8
SHORT_SECONDS, SHORT_BLOCKS = 15, 50


class UploadedFile(NamedTuple):
    content: BinaryIO
    name: str | None  # as the client gave it; it may tell when the recording began
    clip: Clip | None = None  # gathers the recording's start for a shadow


class _WatchedRecording(Recording):
    def __init__(self, service: Service, file: UploadedFile, model: LoadedModel) -> None:
        super().__init__(file.content, service.limits, file.name)
        self._drift, self._clip = model.drift, file.clip

    def __iter__(self) -> Iterator[tuple[Floats, int]]:
        for block in super().__iter__():
            self._drift.count_audio(*block)
            if self._clip:
                self._clip.add(*block)
            yield block


def wait_in_line(service: Service, job: Job, file: UploadedFile) -> Chunks:
    def is_long() -> bool:
        """Only decoding tells: a header may say nothing, or not the truth."""
        with Recording(file.content, service.limits) as recording:
            found = any(
                n > SHORT_BLOCKS or recording.info.duration > SHORT_SECONDS
                for n, _ in enumerate(recording)
            )
        file.content.seek(0)
        return found

    return job.join_line(is_long)


def classify_file(
    service: Service, job: Job, file: UploadedFile, model: LoadedModel, options: Options
) -> Generator[Update | Summary, None, None]:
    with _WatchedRecording(service, file, model) as recording:
        for item in classify(recording, model.id, model.bundle, job, options, model.runner.ahead):
            if isinstance(item, Summary):
                model.audio_seconds.inc(item.audio.duration)
                model.count(item)
            else:
                model.drift.count_frames(item.table)
            yield item


def export_file(
    service: Service,
    job: Job,
    file: UploadedFile,
    model: LoadedModel,
    options: Options,
    format: Format,
) -> Chunks:
    yield from wait_in_line(service, job, file)
    items = classify_file(service, job, file, model, options_for(format, options))
    with closing(items), Writer(format, options) as writer:
        for count, item in enumerate(items, 1):
            if count % BLOCKS_BETWEEN_DISK_CHECKS == 0 and format != "ndjson":
                check_disk(0, service.settings.min_free_disk_bytes)  # its result is growing
            if isinstance(item, Update):
                yield b""
            if written := writer.write(item):
                yield written
        yield from writer.rest()
