"""The outcome of a run, as Markdown and as a chart."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure


class Result(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float
    megabytes: float | None


def median(rounds: Sequence[Result]) -> Result:
    speed, middle, tail, memory = zip(*rounds, strict=True)
    megabytes = None if None in memory else statistics.median(memory)
    return Result._make([*map(statistics.median, (speed, middle, tail)), megabytes])


class Row(NamedTuple):
    work: str
    ours: Result
    in_float32: Result
    theirs: Result
    peer: str
    agreement: float | None  # the share of frames with the same top class

    @property
    def ratio(self) -> float:
        return self.ours.per_second / self.theirs.per_second


def markdown(network: str, rows: Sequence[Row]) -> str:
    lines = [
        f"| `{network}` | Ratio | In float32 | Per second | Median, ms | 99th, ms | Peak MB "
        "| Fastest peer |",
        "|---|--:|--:|--:|--:|--:|--:|---|",
    ]
    for row in rows:
        pairs = [
            "" if ours is None or theirs is None else f"{_figure(ours)} / {_figure(theirs)}"
            for ours, theirs in zip(row.ours, row.theirs, strict=True)
        ]
        ratios = f"**{row.ratio:.2f}** | {row.in_float32.per_second / row.theirs.per_second:.2f}"
        lines.append(f"| {row.work} | {ratios} | {' | '.join(pairs)} | {row.peer} |")
    least = min(row.agreement for row in rows if row.agreement is not None)
    lines.append(f"\nThe peer gave the same top class for at least {least:.1%} of the frames.")
    return "\n".join(lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def draw(tables: Mapping[str, Sequence[Row]], path: Path) -> None:
    figure = Figure(figsize=(1.6 + 2.2 * len(tables), 3.4), layout="constrained")
    panels = figure.subplots(1, len(tables), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (network, rows) in zip(panels, tables.items(), strict=True):
        bars = panel.barh([row.work for row in rows], [row.ratio for row in rows], color="#2a7f8e")
        panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=9)
        panel.axvline(1, color="#444", linewidth=1, linestyle=":")
        panel.set_title(network, fontsize=11)
        panel.margins(x=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Earmark's throughput over the fastest peer's", fontsize=10)
    figure.savefig(path, dpi=110)
