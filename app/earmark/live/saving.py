"""Keeping each event's audio: a WAV file, and beside it a table that says where the event lies."""

import io
import re
import threading
from collections import deque
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.formats.csv import Csv
from earmark.inference.options import Options
from earmark.live.reports import Report, Warn

MAX_SECONDS = 60  # of one event
AFTER_SECONDS = 1
# Only files that are named so are ever deleted.
SAVED = re.compile(r"\d{8}T\d{6}Z_[\w-]*_[0-9a-f]{8}-\d+\.wav")


def _table(wav: Path) -> Path:
    return wav.with_name(f"{wav.name}.csv")


class ClipFolder:
    """Makes room by deleting its oldest clips. All sources share it."""

    def __init__(self, folder: Path, limit_bytes: int, before_seconds: float, warn: Warn) -> None:
        self._folder, self._limit_bytes, self._warn = folder.absolute(), limit_bytes, warn
        self.before_seconds = before_seconds
        folder.mkdir(parents=True, exist_ok=True)
        found = (p for p in self._folder.glob("*/*/*.wav") if SAVED.fullmatch(p.name))
        self._clips = deque(
            (wav, sum(path.stat().st_size for path in (wav, _table(wav)) if path.exists()))
            for wav in sorted(found, key=lambda path: path.name)
        )
        self._bytes = sum(size for _, size in self._clips)
        self._lock = threading.Lock()

    def save(self, event: Report, samples: NDArray[np.int16], rate: int, lead: float) -> str | None:
        """The event begins `lead` seconds into the samples. Returns the file's path."""
        began = datetime.fromisoformat(event["start_time"]).timestamp() - lead
        moment = datetime.fromtimestamp(round(began), UTC)
        label = re.sub(r"[^\w-]+", "-", event["label"])[:40]
        name = f"{moment:%Y%m%dT%H%M%SZ}_{label}_{event['id'][:8]}-{event['start']:.0f}.wav"
        wav = self._folder / str(event["source"]) / f"{moment:%Y-%m-%d}" / name

        soundfile.write(audio := io.BytesIO(), samples, rate, format="WAV")
        end = min(lead + event["end"] - event["start"], len(samples) / rate)
        with closing(Csv(Options())) as export:
            export.add("event", [event | {"start": max(0, lead), "end": end}])
            export.add("summary", [{"file": name}])
            table = b"".join(export.rest())

        if (size := audio.getbuffer().nbytes + len(table)) > self._limit_bytes:
            self._warn("An event's audio was not saved, because it is larger than --save-limit.")
            return None
        with self._lock:
            try:
                while self._bytes + size > self._limit_bytes:
                    _remove(self._clips[0][0])
                    self._bytes -= self._clips.popleft()[1]
                wav.parent.mkdir(parents=True, exist_ok=True)
                wav.write_bytes(audio.getbuffer())
                _table(wav).write_bytes(table)
            except OSError as error:
                with suppress(OSError):
                    _remove(wav)
                self._warn(f"An event's audio was not saved in {self._folder}: {error.strerror}.")
                return None
            self._clips.append((wav, size))
            self._bytes += size
        return str(wav)


def _remove(wav: Path) -> None:
    _table(wav).unlink(missing_ok=True)
    wav.unlink(missing_ok=True)
    with suppress(OSError):  # unless it holds more
        wav.parent.rmdir()


class _Piece(NamedTuple):
    start: float
    samples: NDArray[np.int16]


class Recorder:
    """One session's recent audio. A long event is reported only as it ends, so the audio of each
    sound's beginning is set aside."""

    def __init__(self, folder: ClipFolder, sample_rate: int, delay_seconds: float) -> None:
        """An event may be reported `delay_seconds` after it has ended."""
        self._folder, self._rate = folder, sample_rate
        self._kept_seconds = folder.before_seconds + MAX_SECONDS + min(delay_seconds, MAX_SECONDS)
        self._recent = deque[_Piece]()
        self._beginnings: dict[str, list[_Piece]] = {}  # by the sound's id
        self._starts: dict[str, float] = {}  # of the sounds whose beginning is still recent

    def add(self, start: float, samples: Floats) -> None:
        self._recent.append(_Piece(start, (samples * 32768).clip(-32768, 32767).astype(np.int16)))
        oldest = start - self._kept_seconds
        for id, wanted in list(self._starts.items()):
            if wanted < oldest + AFTER_SECONDS:
                self._beginnings[id] = list(self._recent)
                del self._starts[id]
        while len(self._recent) > 1 and self._recent[1].start <= oldest:
            self._recent.popleft()

    def see(self, report: Report) -> None:
        """Adds `file` to an event, once its audio is saved."""
        first = report["start"] - self._folder.before_seconds
        if report["type"] == "onset":
            self._starts[report["id"]] = first
        elif report["type"] == "end":
            self._starts.pop(report["id"], None)
            self._beginnings.pop(report["id"], None)
        else:
            pieces = self._beginnings.get(report["id"])
            if not pieces or first >= self._recent[0].start or report["start"] > pieces[-1].start:
                pieces = list(self._recent)
            first = max(first, origin := pieces[0].start)
            last = min(report["end"] + AFTER_SECONDS, max(first, report["start"]) + MAX_SECONDS)
            if report["end"] > first:
                samples = np.concatenate([piece.samples for piece in pieces])
                low, high = (round((edge - origin) * self._rate) for edge in (first, last))
                lead = report["start"] - first
                if path := self._folder.save(report, samples[low:high], self._rate, lead):
                    report["file"] = path
