"""Cutting detections out of their recordings, under names that say where each came from."""

import os
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from earmark.audio.decode import Recording
from earmark.audio.limits import AudioLimits
from earmark.batch.cutting import Cut, cut
from earmark.batch.detections import Detection, grouped
from earmark.batch.run import Run
from earmark.batch.sources import Failure, Found, Source, find
from earmark.batch.workers import Chunks, Warnings, Workers
from earmark.cores import usable_cores
from earmark.errors import InvalidInput

MAX_EVENT_SECONDS = 600
MAX_NAME_BYTES = 80
DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # on Windows


def as_name(text: str) -> str:
    """One visible name that every file system takes, and that is no option and no path."""
    kept = (
        each if unicodedata.category(each)[0] in "LMN" or each in " ,.()'-" else "_"
        for each in unicodedata.normalize("NFC", text)
    )
    name = "".join(kept).encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip(" .-")
    return f"_{name}" if not name or DEVICES.fullmatch(name) else name


def class_folders(labels: Iterable[str]) -> dict[str, str]:
    """No two share a name, even where letter case is ignored."""
    folders, taken = {}, set()
    for label in sorted({*labels}, key=lambda label: (as_name(label) != label, label)):
        if (name := as_name(label)).casefold() in taken:
            name += f"_{zlib.crc32(ascii(label).encode()):08x}"
        taken.add(name.casefold())
        folders[label] = name
    return folders


def clip_name(detection: Detection, start: float, end: float) -> str:
    """In the form of BirdNET-Analyzer's segments, so `train` keeps a recording's clips together.
    The second number tells namesakes apart."""
    recording = detection.recording
    number = zlib.crc32(os.fsencode(recording)) % 10**6
    score = "" if detection.score is None else f"{detection.score:.3f}_"
    origin = f"{as_name(recording.parent.name)[:20]}_{as_name(recording.stem)}"
    return f"{score}{number:06}_{origin}_{start:.2f}s_{end:.2f}s"


def plan(detections: list[Detection], folder: Path, context: float) -> dict[Detection, Cut]:
    folders, cuts = class_folders(each.label for each in detections), {}
    for each in detections:
        start = max(each.start - context, 0)
        end = min(each.end, each.start + MAX_EVENT_SECONDS) + context
        path = folder / folders[each.label] / f"{clip_name(each, start, end)}.wav"
        cuts[each] = Cut(start, end, path)
    return cuts


class Cutting:
    """The cuts whose files are not there yet, so a run that was stopped resumes."""

    def __init__(self, cuts: Mapping[Detection, Cut], limits: AudioLimits) -> None:
        missing = (each for each in cuts if not cuts[each].path.exists())
        self.recordings = grouped(missing, lambda each: each.recording)
        self._cuts, self._limits = cuts, limits

    def run(self, jobs: int | None, advance: Callable[[], object]) -> list[Failure]:
        sources, failures = [], []
        for path in self.recordings:
            if path.exists() and not path.is_file():
                failures.append(Failure(path, "It is a pipe, a device or a folder, not a file."))
                continue
            with ExitStack() as stack:  # one by one, or two names of a recording would be one
                found = find([path], stack)
            sources += [source._replace(typed=path) for source in found.sources[:1]]
            failures += found.failures
        workers = Workers(self._cut, jobs or usable_cores())
        with closing(Run(Found([], sources, failures), workers, None)) as run:
            for outcome in run.outcomes(advance):
                b"".join(outcome.chunks)
        return run.failures

    def _cut(self, source: Source, _: Warnings) -> Chunks:
        cuts = [self._cuts[each] for each in self.recordings[source.typed]]
        with source.open() as file, Recording(file, self._limits, source.path.name) as recording:
            for _step in cut(recording, cuts):
                yield b""
            if beyond := [each for each in cuts if not each.path.exists()]:
                raise InvalidInput(
                    f"It ends at {recording.info.duration:g} s, before {len(beyond):,} of its "
                    "events begin. It may have changed since they were found."
                )
