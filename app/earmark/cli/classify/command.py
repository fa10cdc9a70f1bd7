"""`earmark classify`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from earmark.cli.batch import Jobs, chosen_format
from earmark.cli.classify import options as shared
from earmark.cli.target import Url
from earmark.errors import InvalidInput


def classify(
    ctx: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            readable=False,
            help="Files, folders, s3://BUCKET/PREFIX, or - for stdin.",
        ),
    ],
    model: shared.Model = None,
    format: Annotated[
        Literal["table", "json", "ndjson", "csv", "raven", "audacity"] | None,
        Option(case_sensitive=False, help="Default: table, or json with --output."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="The same as --format json.")] = False,
    output: Annotated[
        Path | None,
        Option(metavar="FOLDER", file_okay=False, help="Write a result for each recording here."),
    ] = None,
    aggregate: Annotated[
        Literal["mean", "vote", "max"] | None,
        Option(case_sensitive=False, help="How frames make one result. Default: the model's."),
    ] = None,
    overlap: shared.Overlap = None,
    top_k: Annotated[int | None, Option(help="Classes listed; 0 lists all. Default: 10.")] = None,
    frames: Annotated[bool, Option(help="List the frames in json and ndjson.")] = True,
    threshold: shared.Threshold = None,
    hysteresis: shared.Hysteresis = None,
    merge_gap: shared.MergeGap = None,
    min_duration: shared.MinDuration = None,
    label: shared.Label = None,
    exclude: shared.Exclude = None,
    start_time: shared.StartTime = None,
    timezone: Annotated[
        str | None,
        Option(metavar="ZONE", help="For times in names and headers that lack one: Europe/Oslo."),
    ] = None,
    jobs: Jobs = None,
    url: Url = None,
    key: shared.Key = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the files over this Ray cluster.")
    ] = None,
) -> None:
    """Classify recordings. A run that was stopped resumes when the command is repeated."""
    # Each core has its own files or spans, so a pool within numpy would only compete with them.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from earmark.batch.classify import Where
    from earmark.cli.classify.printing import classify_and_print

    options = shared.parse(ctx.params)
    format = chosen_format(format or ("json" if output else None), as_json)
    if output and format == "table":
        raise InvalidInput("--output takes --format json, ndjson, csv, raven or audacity.")
    if url is not None and ray is not None:
        raise InvalidInput("Give --url or --ray, not both.")
    where = Where(model or None, jobs, url, key, ray)
    if not classify_and_print(paths, format, options, where, output):
        raise typer.Exit(1)
