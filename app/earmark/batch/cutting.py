"""Cutting pieces out of a recording, in one pass and at its own sample rate."""

import io
from collections import deque
from collections.abc import Generator, Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from earmark.arrays import Floats
from earmark.audio.decode import Recording
from earmark.disk import write_whole


class Cut(NamedTuple):
    start: float
    end: float
    path: Path


def cut(recording: Recording, cuts: Iterable[Cut]) -> Generator[None, None, None]:
    """Writes each cut that the recording reaches. Yields after every block, as a chance to stop."""
    waiting = deque(sorted(cuts))
    begun: dict[Cut, list[tuple[Floats, int]]] = {}
    at = 0.0
    for samples, rate in recording:
        until = at + len(samples) / rate
        while waiting and waiting[0].start < until:
            begun[waiting.popleft()] = []
        for each, pieces in [*begun.items()]:
            first, last = (max(0, round((edge - at) * rate)) for edge in (each.start, each.end))
            pieces.append((samples[first:last], rate))
            if each.end <= until:
                write_wav(each.path, *join(begun.pop(each)))
        if not (waiting or begun):
            return
        at = until
        yield
    for each, pieces in begun.items():
        write_wav(each.path, *join(pieces))


def join(blocks: Iterable[tuple[Floats, int]]) -> tuple[Floats, int]:
    """At the first block's sample rate, since the rate can change within a recording."""
    runs = [
        (np.concatenate([samples for samples, _ in run]), rate)
        for rate, run in groupby(blocks, lambda block: block[1])
    ]
    first = runs[0][1]
    parts = [run if rate == first else soxr.resample(run, rate, first) for run, rate in runs]
    return np.concatenate(parts), first


def write_wav(path: Path, samples: Floats, sample_rate: int) -> None:
    """Whole or not at all, and with as many bits as the samples need."""
    subtype = "PCM_24" if np.any(samples * 2**15 % 1) else "PCM_16"
    if np.abs(samples).max(initial=0) > 1:
        subtype = "FLOAT"
    wav = io.BytesIO()  # libsndfile would not say that a disk is full
    soundfile.write(wav, samples, sample_rate, subtype, format="WAV")
    write_whole(path, wav.getvalue())
