"""How often a class's detections are right, estimated from the ones that were reviewed."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from earmark.batch.detections import EDGES, Detection, grouped

Z = 1.959964  # for intervals of 95%
MIN_VERDICTS = 5  # at or above a threshold


class Estimate(BaseModel):
    """Of the detections whose scores are from `low` to `high`."""

    low: float
    high: float
    detections: int
    reviewed: int
    right: int
    precision: float | None  # None until each band among them has a verdict
    interval: tuple[float, float] | None


class ClassPrecision(BaseModel):
    label: str
    overall: Estimate
    bands: list[Estimate]
    threshold: Estimate | None  # its `low` is the lowest score that gives the wanted precision


class _Tally(NamedTuple):
    detections: int
    reviewed: int
    right: int


def precisions(
    detections: Sequence[Detection], right: Mapping[Detection, bool], wanted: float
) -> list[ClassPrecision]:
    classes = grouped(detections, lambda each: each.label)
    return [_of_class(label, classes[label], right, wanted) for label in sorted(classes)]


def _of_class(
    label: str, detections: list[Detection], right: Mapping[Detection, bool], wanted: float
) -> ClassPrecision:
    bands = grouped(sorted(detections, key=lambda each: each.score or 0), lambda each: each.band)
    # For each band, the scores of all, of the reviewed and of the right detections, in order.
    scores = {
        band: [
            [each.score or 0 for each in own if right.get(each) in verdicts]
            for verdicts in ((None, False, True), (False, True), (True,))
        ]
        for band, own in bands.items()
    }

    def tally(band: int, least: float = -math.inf) -> _Tally:
        return _Tally(*(len(each) - bisect_left(each, least) for each in scores[band]))

    reviewed = {each.score for each in detections if each in right and each.score is not None}
    above = (_estimate(low, 1, [tally(band, low) for band in bands]) for low in sorted(reviewed))
    enough = (
        each for each in above if each.reviewed >= MIN_VERDICTS and (each.precision or 0) >= wanted
    )
    return ClassPrecision(
        label=label,
        overall=_estimate(0, 1, [*map(tally, bands)]),
        bands=[_estimate(EDGES[band], EDGES[band + 1], [tally(band)]) for band in bands],
        threshold=next(enough, None),
    )


def _estimate(low: float, high: float, bands: list[_Tally]) -> Estimate:
    """A sample takes more than their share from sparse bands, so each band is weighted by its
    detections. The interval is then that of the effective number of verdicts (Kish's)."""
    bands = [band for band in bands if band.detections]
    detections, reviewed, right = map(sum, zip(*bands, strict=True))
    precision = interval = None
    if all(band.reviewed for band in bands):
        share = sum(band.detections * band.right / band.reviewed for band in bands) / detections
        effective = detections**2 / sum(band.detections**2 / band.reviewed for band in bands)
        precision, interval = round(share, 6), wilson(share, effective)
    return Estimate(
        low=low,
        high=high,
        detections=detections,
        reviewed=reviewed,
        right=right,
        precision=precision,
        interval=interval,
    )


def wilson(share: float, count: float) -> tuple[float, float]:
    middle = share * count + Z**2 / 2
    reach = Z * math.sqrt(max(count * share * (1 - share), 0) + Z**2 / 4)
    low, high = ((middle + sign * reach) / (count + Z**2) for sign in (-1, 1))
    return round(max(low, 0), 6), round(min(high, 1), 6)
