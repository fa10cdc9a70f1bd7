"""The sounds that stand for "none of the classes": the shipped outliers, and featureless ones."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from earmark.arrays import Floats
from earmark_trainer.data.outliers import Outlier, load_outliers
from earmark_trainer.data.synthetic import KINDS, featureless

FEATURELESS, FEATURELESS_SECONDS = 90, 2


class Other(NamedTuple):
    number: int  # among all of them
    samples: Floats
    steady: bool  # fit to be a background
    weight: float  # less for one of many alike
    source: int  # equal for sounds that are alike, so that splits keep them together


def other_sounds(sample_rate: int, classes: Sequence[str]) -> list[Other]:
    """Without those whose label shares a word with a class, as `dog growl` does with `Dogs`."""
    taken = {word for name in classes for word in _words(name)}
    sounds = _all(sample_rate)
    counts = Counter(sound.label for sound in sounds)
    return [
        Other(
            number,
            samples,
            steady,
            counts[label] ** -0.5,
            number if label in KINDS else zlib.crc32(label.encode()),
        )
        for number, (label, steady, samples) in enumerate(sounds)
        if taken.isdisjoint(_words(label))
    ]


@lru_cache(maxsize=1)
def _all(sample_rate: int) -> list[Outlier]:
    made = featureless(sample_rate, FEATURELESS_SECONDS * sample_rate, FEATURELESS)
    kinds = [KINDS[index % len(KINDS)] for index in range(FEATURELESS)]
    synthetic = [Outlier(kind, kind == "hum", each) for kind, each in zip(kinds, made, strict=True)]
    return [*load_outliers(sample_rate), *synthetic]


def _words(label: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{3,}", label.casefold())}
