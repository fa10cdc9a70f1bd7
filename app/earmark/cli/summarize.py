"""`earmark summarize`."""

import csv
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from earmark.cli.batch import chosen_format, finish, warn
from earmark.cli.output import Json, print_json, print_table


def summarize(
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="An --output folder of classify, or its JSON.")
    ],
    by: Annotated[Literal["hour", "day"], Option(case_sensitive=False)] = "day",
    format: Annotated[
        Literal["table", "csv", "json", "html"] | None,
        Option(case_sensitive=False, help="Default: table."),
    ] = None,
    as_json: Json = False,
    label: Annotated[
        list[str] | None, Option("--label", metavar="LABEL", help="Only this class. Repeatable.")
    ] = None,
    timezone: Annotated[
        str | None,
        Option(metavar="ZONE", help="Count in this zone: Europe/Oslo. Default: the recordings'."),
    ] = None,
) -> None:
    """Count events for each site, class and period, beside the hours recorded."""
    from earmark.audio.clock import parse_zone
    from earmark.batch.counts import Count, Counts
    from earmark.formats.export import as_text

    shown = chosen_format(format, as_json)
    counts = Counts(results, parse_zone(timezone) if timezone else None, label or ())
    rows = counts.rows(by)
    if shown == "html":
        from earmark.batch.activity import activity_page

        sys.stdout.buffer.write(activity_page(counts).encode())
    elif shown == "json":
        print_json([row._asdict() for row in rows])
    elif shown == "csv":
        safe = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        csv.writer(sys.stdout, lineterminator="\n").writerows([Count._fields, *safe])
    else:
        header = "SITE", by.upper(), "CLASS", "EVENTS", "HOURS RECORDED", "PER HOUR"
        print_table(header, ((*row[:4], *map(_amount, row[4:])) for row in rows))
    warn(counts.warnings)
    finish(counts.failures)


def _amount(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"
