"""`earmark search`."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from earmark.cli.batch import Jobs, chosen_format, finish, warn
from earmark.cli.classify.options import Model
from earmark.cli.output import Json, print_json, print_table
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.batch.search import Match
    from earmark.batch.sources import Source


def search(
    clip: Annotated[
        Path, Argument(metavar="CLIP", readable=False, help="An example of the sound.")
    ],
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", readable=False, help="Files, folders or s3://BUCKET/PREFIX."),
    ],
    also: Annotated[
        list[Path] | None, Option(metavar="CLIP", help="Another example. Repeatable.")
    ] = None,
    model: Model = None,
    top: Annotated[int, Option(min=1, max=100_000, metavar="N", help="Matches listed.")] = 20,
    format: Annotated[
        Literal["table", "json", "csv", "raven"] | None,
        Option(case_sensitive=False, help="Default: table."),
    ] = None,
    as_json: Json = False,
    jobs: Jobs = None,
) -> None:
    """List the places that sound most like an example. Only the first search is slow."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each core has its own files
    from earmark.batch.search import Search
    from earmark.batch.sources import find
    from earmark.cli.progress import Screen
    from earmark.settings import Settings

    shown, screen = chosen_format(format, as_json), Screen()
    with ExitStack() as stack:
        examples = [_example(path, stack) for path in (clip, *(also or ()))]
        if not (found := find(paths, stack)).sources:
            finish(found.failures)
        searching = Search(examples, model or None, top, Settings())
        with screen.progress("Searching", len(found.sources)):
            report = searching.through(found, jobs, screen.advance)
    _print(searching.matches, shown)
    warn(report.warnings)
    finish(report.failures)


def _example(path: Path, stack: ExitStack) -> "Source":
    from earmark.batch.sources import display, find

    _, sources, failures = find([path], stack)
    if failures:
        raise InvalidInput(f"{display(path)}: {failures[0].reason}")
    if len(sources) != 1:
        raise InvalidInput(
            f"{display(path)} is a folder. Name one example first, and any others with --also."
        )
    return sources[0]


def _print(matches: "list[Match]", format: str) -> None:
    from earmark.batch.sources import display
    from earmark.formats.matches import COLUMNS, selections, separated

    documents = [
        {
            "file": display(match.source.path if format == "raven" else match.source.typed),
            **{name: round(getattr(match, name), 6) for name in COLUMNS[1:]},
            **({"audio": match.header._asdict()} if format == "raven" else {}),
        }
        for match in matches
    ]
    if format == "json":
        print_json(documents)
    elif format == "raven":
        sys.stdout.buffer.writelines(selections(documents))
    elif format == "csv" or not sys.stdout.isatty():
        sys.stdout.buffer.write(separated(documents, "," if format == "csv" else "\t"))
    else:
        rows = (
            (
                display(each.source.typed),
                f"{each.start:.1f}",
                f"{each.end:.1f}",
                f"{each.similarity:.3f}",
            )
            for each in matches
        )
        print_table([name.upper() for name in COLUMNS], rows)
