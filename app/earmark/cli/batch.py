"""What the commands that work through many recordings have in common."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import typer

from earmark.cli.output import note, printable
from earmark.errors import InvalidInput

Format = TypeVar("Format", bound=str)
Jobs = Annotated[
    int | None, typer.Option(min=1, max=4096, help="Files at once. Default: one for each core.")
]


def chosen_format(format: Format | None, as_json: bool) -> Format | Literal["json", "table"]:
    if as_json and format not in (None, "json"):
        raise InvalidInput(f"Give --json or --format {format}, not both.")
    return format or ("json" if as_json else "table")


def warn(problems: Iterable[tuple[Path, str]], kind: str = "Warning") -> None:
    from earmark.batch.sources import display

    for path, problem in problems:
        note(printable(f"{kind}: {display(path)}: {problem}"))


def finish(failures: Sequence[tuple[Path, str]]) -> None:
    """Lists the files that failed, and exits with 1 if there are any."""
    warn(failures, "Error")
    if failures:
        raise typer.Exit(1)
