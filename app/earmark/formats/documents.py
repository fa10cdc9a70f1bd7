"""Results as the JSON objects that users read. Every format is written from these."""

from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np

from earmark.inference.options import Options
from earmark.inference.results import Event, Frames, Summary, Update, Waveform
from earmark.model.manifest import Manifest

Kind = Literal["waveform", "frame", "event", "summary"]
Document = dict[str, Any]
Group = tuple[Kind, list[Document]]

DECIMALS = 6
PEAK_DECIMALS = 4
FULL_SORT_CLASSES = 64  # with more, picking the best before sorting them is quicker


class Describer:
    def __init__(self, manifest: Manifest, options: Options) -> None:
        self._labels = np.array(manifest.labels, object)
        self._listed = min(options.top_k or len(self._labels), len(self._labels))
        self._with_frames = options.frames

    def __call__(self, item: Update | Summary) -> list[Group]:
        if isinstance(item, Summary):
            return [("summary", [_summary(item)])]
        groups: list[Group] = []
        if item.waveform:
            groups.append(("waveform", [_waveform(item.waveform)]))
        if self._with_frames and len(item.frames.starts):
            groups.append(("frame", self._frames(item.frames)))
        if item.events:
            groups.append(("event", [_event(event, item.started_at) for event in item.events]))
        return groups

    def _frames(self, frames: Frames) -> list[Document]:
        table, rows = frames.probabilities, np.arange(len(frames.starts))[:, None]
        if len(self._labels) > max(FULL_SORT_CLASSES, self._listed):
            best = np.argpartition(-table, self._listed - 1, axis=1)[:, : self._listed]
            best.sort(axis=1)
            best = best[rows, np.argsort(-table[rows, best], axis=1, kind="stable")]
        else:
            best = np.argsort(-table, axis=1, kind="stable")[:, : self._listed]
        return [
            {
                "start": start,
                "end": end,
                "label": labels[0] if known else None,
                "probabilities": dict(zip(labels, values, strict=True)) if audible else {},
            }
            for start, end, labels, values, audible, known in zip(
                frames.starts.round(DECIMALS).tolist(),
                frames.ends.round(DECIMALS).tolist(),
                self._labels[best].tolist(),
                table[rows, best].astype(np.float64).round(DECIMALS).tolist(),
                frames.audible.tolist(),
                frames.known.tolist(),
                strict=True,
            )
        ]


def _rounded(value: float) -> float:
    """As numpy rounds, so that an event's times equal its frames'."""
    return round(value * 10.0**DECIMALS) / 10.0**DECIMALS


def _waveform(waveform: Waveform) -> Document:
    peaks = waveform.peaks.astype(np.float64).round(PEAK_DECIMALS).tolist()
    return {"start": _rounded(waveform.start), "step": waveform.step, "peaks": peaks}


def _event(event: Event, started_at: datetime | None) -> Document:
    document = {
        "start": _rounded(event.start),
        "end": _rounded(event.end),
        "label": event.label,
        "probability": _rounded(event.probability),
    }
    if started_at:
        document["start_time"] = _clock(started_at, event.start)
        document["end_time"] = _clock(started_at, event.end)
    return document


def _clock(started_at: datetime, seconds: float) -> str:
    return (started_at + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")


def _summary(summary: Summary) -> Document:
    info = summary.audio
    audio: Document = {
        "duration": _rounded(info.duration),
        "sample_rate": info.sample_rate,
        "channels": info.channels,
        "complete": info.complete,
    }
    if info.started_at:
        audio["start_time"] = _clock(info.started_at, 0)
    return {
        "model": {"name": summary.model.name, "version": summary.model.version},
        "audio": audio,
        "label": summary.label,
        "probabilities": {name: _rounded(value) for name, value in summary.probabilities.items()},
        "warnings": info.warnings,
    }
