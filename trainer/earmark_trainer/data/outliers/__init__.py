"""Everyday sounds that ship with the trainer, as examples of "none of the classes"."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

AUDIO = Path(__file__).with_name("sounds.opus")
CREDITS = Path(__file__).with_name("credits.csv")
SAMPLE_RATE = 16_000


class Outlier(NamedTuple):
    label: str
    steady: bool  # a continuous ambience, fit to be a background
    samples: NDArray[np.float32]


@cache
def load_outliers(sample_rate: int = SAMPLE_RATE) -> tuple[Outlier, ...]:
    """Every sound, mono and with a peak of 1. Callers share the samples, so they are read-only."""
    audio, _ = soundfile.read(AUDIO, dtype="float32")
    outliers = []
    for row in read_credits():
        start = int(row["start"])
        samples = soxr.resample(audio[start : start + int(row["length"])], SAMPLE_RATE, sample_rate)
        samples /= np.abs(samples).max()
        samples.flags.writeable = False
        outliers.append(Outlier(row["label"], row["steady"] == "yes", samples))
    return tuple(outliers)


def read_credits() -> list[dict[str, str]]:
    with CREDITS.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
