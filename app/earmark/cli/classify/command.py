"""`earmark classify`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from earmark.cli.target import Url
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.inference.options import Options


def classify(
    ctx: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", readable=False, help="Files, folders, or - for stdin."),
    ],
    model: Annotated[
        str | None, Option(metavar="REF", help="NAME, NAME@ALIAS, NAME:VERSION or a bundle's path.")
    ] = None,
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
    overlap: Annotated[
        float | None, Option(help="Of frames, from 0 to 0.9. Default: the model's.")
    ] = None,
    top_k: Annotated[int | None, Option(help="Classes listed; 0 lists all. Default: 10.")] = None,
    frames: Annotated[bool, Option(help="List the frames in json and ndjson.")] = True,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="[LABEL:]P", help="Where events start. Repeatable. Default: the model's."),
    ] = None,
    hysteresis: Annotated[
        float | None, Option(help="Events end this share below their threshold. Default: 0.2.")
    ] = None,
    merge_gap: Annotated[
        float | None, Option(metavar="SECONDS", help="Join a class's events across such gaps.")
    ] = None,
    min_duration: Annotated[
        float | None, Option(metavar="SECONDS", help="Drop shorter events.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Report events of this class only. Repeatable."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Report no events of this class. Repeatable."),
    ] = None,
    start_time: Annotated[
        str | None,
        Option(metavar="TIME", help="When the recording began: 2026-05-01T05:30:00+02:00."),
    ] = None,
    timezone: Annotated[
        str | None,
        Option(metavar="ZONE", help="For times in names and headers that lack one: Europe/Oslo."),
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, max=4096, help="Files at once. Default: one for each core.")
    ] = None,
    url: Url = None,
    key: Annotated[  # never EARMARK_ADMIN_KEY: the server may be somebody else's
        str | None,
        Option("--key", metavar="KEY", envvar="EARMARK_KEY", help="The server's key."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the files over this Ray cluster.")
    ] = None,
) -> None:
    """Classify recordings. A run that was stopped resumes when the command is repeated."""
    # Each core has its own files or spans, so a pool within numpy would only compete with them.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from earmark.batch.classify import Where
    from earmark.cli.classify.printing import classify_and_print

    options = _options(ctx.params)
    if as_json and format not in (None, "json"):
        raise InvalidInput(f"Give --json or --format {format}, not both.")
    format = format or ("json" if as_json or output else "table")
    if output and format == "table":
        raise InvalidInput("--output takes --format json, ndjson, csv, raven or audacity.")
    if url is not None and ray is not None:
        raise InvalidInput("Give --url or --ray, not both.")
    where = Where(model or None, jobs, url, key, ray)
    if not classify_and_print(paths, format, options, where, output):
        raise typer.Exit(1)


def _options(given: Mapping[str, object]) -> "Options":
    from earmark.inference.options import Options

    try:
        return Options.parse({name: given.get(name) for name in Options.model_fields})
    except InvalidInput as error:
        message = str(error)
        for name in Options.model_fields:
            message = message.replace(f"`{name}`", f"--{name.replace('_', '-')}")
        raise InvalidInput(message) from None
