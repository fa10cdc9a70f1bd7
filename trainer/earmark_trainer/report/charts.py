"""The geometry of the report's charts. The templates turn it into SVG."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from earmark.arrays import Floats
from earmark_trainer.evaluation.metrics import Metrics

# The edges of the plotting area, in a view box of 340 by 220.
LEFT, RIGHT, TOP, BOTTOM = 44, 326, 10, 182
ACCENT_RGB = (28, 150, 137)  # reads on light and on dark
SHADES = 32


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    title: str = ""
    format: str = "{:,g}"
    least_step: float = 0

    @property
    def ticks(self) -> list[float]:
        """Round values, at most seven."""
        rough = max((self.high - self.low) / 6, self.least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [index * step for index in range(first, last + 1)]

    def place(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


class Plot(NamedTuple):
    across: Axis
    up: Axis

    def x(self, value: float) -> float:
        return self.across.place(value, LEFT, RIGHT)

    def y(self, value: float) -> float:
        return self.up.place(value, BOTTOM, TOP)

    def points(self, pairs: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(x):g},{self.y(y):g}" for x, y in pairs)


def shares(title: str, low: float = 0, high: float = 1) -> Axis:
    return Axis(low, high, title, "{:.0%}", least_step=0.01)


class Curves(NamedTuple):
    title: str
    plot: Plot
    lines: dict[str, list[tuple[float, float]]]


def learning_curves(epochs: Sequence[dict[str, float | None]]) -> list[Curves]:
    """A chart of the losses and one of the accuracies, for those that were recorded."""

    def line(name: str) -> list[tuple[float, float]]:
        values = enumerate((epoch.get(name) for epoch in epochs), 1)
        return [(at, value) for at, value in values if value is not None and math.isfinite(value)]

    across = Axis(0, len(epochs), "Epoch", least_step=1)
    found = []
    for measure in ("loss", "accuracy"):
        both = {"training": line(measure), "validation": line(f"validation_{measure}")}
        if lines := {name: points for name, points in both.items() if points}:
            highest = max(value for points in lines.values() for _, value in points)
            up = Axis(0, 1.05 * highest or 1) if measure == "loss" else shares("")
            found.append(Curves(measure.capitalize(), Plot(across, up), lines))
    return found


class Box(NamedTuple):
    """Tukey's: each whisker ends at the last value within 1.5 interquartile ranges of the box."""

    plot: Plot
    low: float
    first_quartile: float
    median: float
    third_quartile: float
    high: float


def box(accuracies: Sequence[float]) -> Box:
    first, median, third = map(float, np.percentile(accuracies, [25, 50, 75]))
    reach = 1.5 * (third - first)
    near = [value for value in accuracies if first - reach <= value <= third + reach]
    up = shares("", max(min(accuracies) - 0.05, 0), min(max(accuracies) + 0.05, 1))
    return Box(Plot(Axis(0, 1), up), min(near), first, median, third, max(near))


class Matrix(NamedTuple):
    """[true class, predicted class]"""

    clips: list[list[int]]
    row_shares: Floats


def confusion_matrix(metrics: Metrics) -> Matrix:
    index = {result.label: at for at, result in enumerate(metrics.classes)}
    clips = np.zeros((len(index), len(index)), np.int64)
    for cell in metrics.confusion:
        clips[index[cell.true], index[cell.predicted]] = cell.clips
    row_shares = clips / np.maximum(clips.sum(1, keepdims=True), 1)
    return Matrix(clips.tolist(), row_shares.astype(np.float32))


def heatmap(values: ArrayLike) -> str:
    """A data URL with a pixel for each value from 0 to 1, as the accent colour's opacity."""
    image = Image.fromarray(np.round(np.multiply(values, SHADES - 1)).astype(np.uint8))
    image.putpalette(ACCENT_RGB * SHADES)
    png = io.BytesIO()
    image.save(png, "PNG", transparency=np.linspace(0, 255, SHADES).astype(np.uint8).tobytes())
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
