"""What every command prints with. Text from users and servers is never read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def printable(text: object) -> str:
    """With control characters spelled out, so that a label cannot drive the terminal."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in str(text)
    )


def say(text: object) -> None:
    print(printable(text))


def note(text: object) -> None:
    """For progress, warnings and errors, which stay out of a pipe."""
    print("\n".join(map(printable, str(text).split("\n"))), file=sys.stderr)


def print_json(document: object) -> None:
    """Takes pydantic models too, at any depth."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(document), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, a row to a line, so that it can be read by eye and by grep."""
    from rich.cells import cell_len

    table = [
        [printable("-" if cell is None or cell == "" else cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for index, row in enumerate(table):
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        typer.secho("  ".join(cells).rstrip(), bold=index == 0 or None)


def report(as_json: bool, document: object, sentence: str) -> None:
    if as_json:
        print_json(document)
    else:
        say(sentence)


def when(moment: datetime | None) -> str | None:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}" if moment else None
