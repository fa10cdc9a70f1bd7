"""A run's results on stdout, and its progress and problems on stderr."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.batch.sources import Failure, Source, display
from earmark.batch.workers import Groups, Task, Warnings, pieces, read_ndjson
from earmark.cli.output import note, printable
from earmark.formats.export import Export
from earmark.formats.spools import CHUNK_BYTES

if TYPE_CHECKING:
    from rich.progress import Progress


class Screen:
    """Draws a progress bar if stderr is a terminal, and keeps what is printed clear of it."""

    def __init__(self) -> None:
        self.stdout = sys.stdout  # an engine may send other printing elsewhere
        self._bar: Progress | None = None

    @contextmanager
    def progress(self, total: int | None) -> Iterator[None]:
        """Without a total, the bar only shows that work goes on."""
        if not sys.stderr.isatty():
            yield
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("Classifying"),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            *((progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) if total else ()),
        )
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as self._bar:
            self._bar.add_task("", total=total)
            yield
        self._bar = None

    def advance(self) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])

    def write(self, chunks: Iterable[bytes]) -> None:
        if self._bar and self.stdout.isatty():
            from rich.text import Text

            rest = b""
            for chunk in chunks:
                lines, newline, rest = (rest + chunk).rpartition(b"\n")
                if newline:
                    self._bar.console.print(Text.from_ansi(lines.decode()), soft_wrap=True)
            return
        for chunk in chunks:
            self.stdout.buffer.write(chunk)
            self.stdout.buffer.flush()

    def warn(self, source: Source, warnings: Warnings) -> None:
        for warning in warnings:
            note(printable(f"Warning: {display(source.typed)}: {warning}"))

    def list_failures(self, failures: Iterable[Failure]) -> None:
        for typed, reason in failures:
            note(printable(f"Error: {display(typed)}: {reason}"))


class Printer:
    """Prints recordings' results one after another, as one table where the format is one."""

    def __init__(self, screen: Screen, task: Task, export: Export) -> None:
        self._screen, self._export = screen, export
        self._verbatim = type(export) is type(task.export())

    def print(self, groups: Groups) -> Warnings:
        warnings = Warnings()
        self._screen.write(pieces(self._export, groups, warnings))
        return warnings

    def print_saved(self, path: Path) -> None:
        with path.open("rb") as file:
            if self._verbatim:
                self._screen.write(iter(partial(file.read, CHUNK_BYTES), b""))
            else:
                self.print(read_ndjson(file))
