"""A review of detections, kept as a dataset: a clip and a row of one table for each verdict."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import soundfile
from filelock import FileLock, Timeout

from earmark.batch.clips import as_name, clip_name
from earmark.batch.cutting import Cut, write_wav
from earmark.batch.detections import Detection, Detections
from earmark.batch.precision import ClassPrecision, precisions
from earmark.batch.sources import display, in_bucket
from earmark.disk import write_whole
from earmark.errors import Conflict, InvalidInput
from earmark.formats import tables
from earmark.formats.cells import is_blank, labels_in
from earmark.formats.export import as_text
from earmark.model.manifest import MAX_LABEL_CHARACTERS

TABLE = "metadata.csv"
# `train` reads the first three. Columns called `start` and `end` would be times within the clip.
COLUMNS = "file", "label", "source", "detected", "score", "source_start", "source_end"
BACKGROUND = "background"
CONTEXT_SECONDS = 1.5
MIN_CLIP_SECONDS = 1
MAX_EVENT_SECONDS = 30

Verdict = Literal["right", "wrong", "other", "skip"]
Row = dict[str, str]


class Verdicts:
    """The dataset's table. It is the only record, so a label that is corrected there counts."""

    def __init__(self, folder: Path, detections: Detections) -> None:
        self.folder, self.detections = folder, detections
        self._names = {clip_file(each): each for each in detections.wanted}
        self.load()

    def load(self) -> None:
        self.rows: dict[str, Row] = {}
        self._columns: Sequence[str] = COLUMNS
        if not (path := self.folder / TABLE).exists():
            return
        table = tables.from_text(
            path, tables.read_text(path), lambda found: "detected" in found, lambda _: ()
        )
        if not table or not {*COLUMNS} <= {*table.headings}:
            raise Conflict(
                f"{path} is not a review's: it lacks some of the columns {', '.join(COLUMNS)}. "
                "Choose another --output."
            )
        self._columns = table.headings
        for cells in zip(*map(table.cells, table.headings), strict=True):
            row = dict(zip(table.headings, cells, strict=True))
            self.rows[row["file"]] = row

    def save(self) -> None:
        text = io.StringIO()
        rows = ([row.get(name, "") for name in self._columns] for row in self.rows.values())
        lines = ([*map(as_text, cells)] for cells in (self._columns, *rows))
        csv.writer(text, lineterminator="\n").writerows(lines)
        write_whole(self.folder / TABLE, text.getvalue().encode())

    def right(self) -> dict[Detection, bool]:
        return {
            each: each.label.casefold() in map(str.strip, row["label"].casefold().split(";"))
            for name, row in self.rows.items()
            if row["label"] and (each := self._names.get(name))
        }

    def precisions(self, wanted: float) -> list[ClassPrecision]:
        return precisions(self.detections.wanted, self.right(), wanted)


def clip_file(detection: Detection) -> str:
    """Within the dataset. It is also how a detection is known again."""
    name = clip_name(detection, detection.start, detection.end)
    return f"clips/{name}_{as_name(detection.label)[:20]}.wav"


class _Step(NamedTuple):
    detection: Detection
    was_skipped: bool


class Review:
    """The `chosen` detections, one at a time. It holds the dataset's lock until it is closed."""

    def __init__(self, verdicts: Verdicts, chosen: list[Detection]) -> None:
        self.verdicts, self.chosen = verdicts, chosen
        folder = verdicts.folder
        self._private = folder / ".review"
        others = (path for path in folder.glob("*") if not path.name.startswith("."))
        if not (self._private.exists() or (folder / TABLE).exists()) and any(others):
            raise Conflict(
                f"{display(folder)} holds other files. Give --output a new folder: `train` takes "
                "it beside your other datasets."
            )
        self._private.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._private / "lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise Conflict(f"Another review is writing to {display(folder)}. End it.") from None
        done = verdicts.right()
        waiting = [each for each in chosen if each not in done]
        self.waiting = sorted(waiting, key=lambda each: self._skipped(each).exists())
        self._steps = [_Step(each, False) for each in done]

    def close(self) -> None:
        self._lock.release()

    @property
    def can_undo(self) -> bool:
        return bool(self._steps)

    @property
    def labels(self) -> list[str]:
        given = {row["label"] for row in self.verdicts.rows.values()} - {"", BACKGROUND}
        return sorted(given | {*self.verdicts.detections.labels})

    def heard(self, detection: Detection) -> Cut:
        """What the reviewer hears: the detection in its context."""
        path = self._private / Path(clip_file(detection)).name
        return Cut(
            max(detection.start - CONTEXT_SECONDS, 0), _end(detection) + CONTEXT_SECONDS, path
        )

    def keep_audible(self) -> None:
        """Leaves out the detections whose recordings could not be cut."""
        gone = {each for each in self.waiting if not self.heard(each).path.exists()}
        self.chosen = [each for each in self.chosen if each not in gone]
        self.waiting = [each for each in self.waiting if each not in gone]
        self._steps = [step for step in self._steps if self.heard(step.detection).path.exists()]

    def decide(self, verdict: Verdict, other: str = "") -> None:
        """About the first detection that is waiting."""
        detection = self.waiting[0]
        step = _Step(detection, verdict == "skip")
        if verdict == "skip":
            self._skipped(detection).touch()
        else:
            labels = {"right": detection.label, "wrong": BACKGROUND}
            self._add(detection, labels.get(verdict) or self._as_label(other))
        self._steps.append(step)
        del self.waiting[0]

    def undo(self) -> None:
        detection, was_skipped = self._steps[-1]
        if not was_skipped:
            self.verdicts.load()
            self.verdicts.rows.pop(name := clip_file(detection), None)
            self.verdicts.save()
            (self.verdicts.folder / name).unlink(missing_ok=True)
        self._skipped(detection).unlink(missing_ok=True)
        del self._steps[-1]
        self.waiting.insert(0, detection)
        if detection not in self.chosen:
            self.chosen.append(detection)

    def _add(self, detection: Detection, label: str) -> None:
        """The clip leaves out the context, which may hold other sounds."""
        heard, name = self.heard(detection), clip_file(detection)
        samples, rate = soundfile.read(io.BytesIO(heard.path.read_bytes()), dtype="float32")
        margin = max(0, MIN_CLIP_SECONDS - (detection.end - detection.start)) / 2
        first = max(0, round((detection.start - margin - heard.start) * rate))
        last = min(len(samples), round((_end(detection) + margin - heard.start) * rate))
        write_wav(self.verdicts.folder / name, samples[first:last], rate)
        score = "" if detection.score is None else f"{detection.score:.6f}"
        times = (f"{heard.start + sample / rate:.3f}" for sample in (first, last))
        source = detection.recording
        source = source if in_bucket(source) else source.resolve()  # as `train` knows it
        cells = name, label, display(source), detection.label, score, *times
        self.verdicts.load()  # it may have been edited meanwhile
        self.verdicts.rows[name] = dict(zip(COLUMNS, cells, strict=True))
        self.verdicts.save()

    def _as_label(self, text: str) -> str:
        label = unicodedata.normalize("NFC", " ".join(text.split()))
        with suppress(ValueError):
            fits = label.isprintable() and len(label) <= MAX_LABEL_CHARACTERS
            if fits and not is_blank(label) and labels_in(label, False):
                return {each.casefold(): each for each in self.labels}.get(label.casefold(), label)
        raise InvalidInput(f"{text[:60]!r} is not the name of a class. Type one, such as dog.")

    def _skipped(self, detection: Detection) -> Path:
        return self.heard(detection).path.with_suffix(".skipped")


def _end(detection: Detection) -> float:
    return min(detection.end, detection.start + MAX_EVENT_SECONDS)
