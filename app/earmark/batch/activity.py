"""Counts as one page with nothing outside it: activity by time of day, and by date."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from earmark.batch.counts import Counts, Hour, Site

MAX_CHARTED_CLASSES = 12


class Bar(NamedTuple):
    """A period that was recorded."""

    position: int
    name: str
    events: int
    hours: float

    @property
    def rate(self) -> float:
        return self.events / self.hours if self.hours else 0


class Axis(NamedTuple):
    title: str
    position: Callable[[datetime], int]
    name: Callable[[int], str]
    length: int

    def bars(self, site: Site, events: Mapping[Hour, int]) -> list[Bar]:
        counts, hours = defaultdict[int, int](int), defaultdict[int, float](float)
        for hour, seconds in site.seconds.items():
            if hour:
                hours[at := self.position(hour)] += seconds / 3600
                counts[at] += events.get(hour, 0)
        return [Bar(at, self.name(at), counts[at], hours[at]) for at in sorted(hours)]


def activity_page(counts: Counts) -> str:
    """A class has one scale, and a date one place, at every site."""
    sites = counts.sites
    axes = [Axis("By time of day", lambda hour: hour.hour, lambda at: f"{at:02}:00", 24)]
    if days := {hour.toordinal() for site in sites.values() for hour in site.seconds if hour}:
        first = min(days)
        axes.append(
            Axis(
                "By date",
                lambda hour: hour.toordinal() - first,
                lambda at: str(date.fromordinal(first + at)),
                max(days) - first + 1,
            )
        )
    totals = {
        label: [sum(site.events.get(label, {}).values()) for site in sites.values()]
        for label in counts.labels
    }
    labels = sorted(totals, key=lambda label: -sum(totals[label]))
    charts = {
        label: [
            {
                name: axis.bars(site, site.events.get(label or "", {}))
                for name, site in sites.items()
            }
            for axis in axes
        ]
        for label in ([*labels[:MAX_CHARTED_CLASSES], None] if days else [])
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        hours={name: sum(site.seconds.values()) / 3600 for name, site in sites.items()},
        totals={label: totals[label] for label in labels},
        axes=axes,
        charts=charts,
        uncharted=len(labels[MAX_CHARTED_CLASSES:]),
        notes=[problem for _, problem in counts.warnings],
        failures=len(counts.failures),
    )
