"""A progress bar on stderr, and printing that keeps clear of it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class Screen:
    """Draws a progress bar if stderr is a terminal, and keeps what is printed clear of it."""

    def __init__(self) -> None:
        self.stdout = sys.stdout  # a run on Ray sends other printing elsewhere
        self._bar: Progress | None = None

    @contextmanager
    def progress(self, activity: str, total: int) -> Iterator[None]:
        """For one recording, the bar only shows that work goes on."""
        if not sys.stderr.isatty():
            yield
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn(activity),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            *((progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) if total > 1 else ()),
        )
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as self._bar:
            self._bar.add_task("", total=total if total > 1 else None)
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
