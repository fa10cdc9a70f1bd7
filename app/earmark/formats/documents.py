"""Results as the JSON objects that users read. Every format is written from these."""

from datetime import datetime
from typing import Any, Literal

import numpy as np

from earmark.inference.results import Summary, Update, Waveform, rounded

Kind = Literal["waveform", "frame", "onset", "event", "summary"]
Document = dict[str, Any]
Group = tuple[Kind, list[Document]]

PEAK_DECIMALS = 4


def describe(item: Update | Summary) -> list[Group]:
    if isinstance(item, Summary):
        parts = {"model": item.model._asdict(), "audio": _with_clock(item.audio)}
        return [("summary", [vars(item) | parts])]
    groups: list[Group] = [
        ("waveform", [_waveform(item.waveform)] if item.waveform else []),
        ("frame", list(map(vars, item.frames))),
        ("onset", list(map(_with_clock, item.onsets))),
        ("event", list(map(_with_clock, item.events))),
    ]
    return [group for group in groups if group[1]]


def _waveform(waveform: Waveform) -> Document:
    peaks = waveform.peaks.astype(np.float64).round(PEAK_DECIMALS).tolist()
    start, step, bands, levels = waveform.spectrum
    spectrum = {"start": rounded(start), "step": step, "bands": bands}
    return {
        "start": rounded(waveform.start),
        "step": waveform.step,
        "peaks": peaks,
        "spectrum": spectrum | {"levels": np.rint(levels).astype(int).tolist()},
        **({"thresholds": waveform.thresholds} if waveform.thresholds else {}),
    }


def _with_clock(result: object) -> Document:
    """Clock times are left out where the recording has none."""
    document = dict(vars(result))
    for name in document.keys() & {"start_time", "end_time"}:
        if isinstance(moment := document[name], datetime):
            document[name] = moment.isoformat(timespec="milliseconds")
        else:
            del document[name]
    return document
