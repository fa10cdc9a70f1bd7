"""How training and evaluation look in a terminal: progress on stderr, results on stdout."""

import sys
import time
from typing import Self

from rich import progress as bars
from rich.console import Console

from earmark.cli.output import note, print_table, printable, say
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.files import as_text
from earmark_trainer.evaluation.metrics import Results
from earmark_trainer.progress import Progress, Watcher, listing

SKIPPED_SHOWN = 20
LOG_EVERY_SECONDS = 30


class Terminal(Watcher):
    """Draws bars, or writes a line now and then where stderr is a log."""

    def __init__(self) -> None:
        self.skipped: dict[str, str] = {}
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            redirect_stdout=False,
            speed_estimate_period=600,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def step(self, name: str) -> Progress:
        self._bars.start()
        task = self._bars.add_task(name, total=None)
        next_line = 0.0

        def advance(done: int, total: int) -> None:
            nonlocal next_line
            self._bars.update(task, completed=done, total=total)
            if self._bars.disable and time.monotonic() >= next_line:
                note(f"{name}: {done:,}/{total:,}")
                next_line = time.monotonic() + LOG_EVERY_SECONDS

        return advance

    def found(self, layout: str, clips: Clips) -> None:
        self.skipped = {as_text(path): reason for path, reason in clips.skipped.items()}
        for path, reason in list(self.skipped.items())[:SKIPPED_SHOWN]:
            note(printable(f"Skipped {path}: {reason}"))
        if len(self.skipped) > SKIPPED_SHOWN:
            note(f"Skipped {len(self.skipped):,} files in all. --json lists them.")
        if clips.damaged:
            names = listing([str(path) for path in clips.damaged])
            self.warn(f"Only the readable part of damaged files is used: {names}.")
        counts = {
            "Clips": len(clips),
            "sources": len(set(clips.sources)),
            "classes (multi-label)" if clips.multi_label else "classes": len(clips.labels),
            "background clips": (~clips.targets.any(1)).sum(),
        }
        listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
        note(printable(f"Found {layout}. {listed}."))

    def warn(self, text: str) -> None:
        note(printable(f"Warning: {text}"))


def print_results(results: Results) -> None:
    print_table(
        ["CLASS", "CLIPS", "PRECISION", "RECALL", "F1"],
        [
            [row.label, row.clips, *(f"{x:.1%}" for x in (row.precision, row.recall, row.f1))]
            for row in results.classes
            if row.clips
        ],
    )
    say("")
    say(f"Accuracy {results.accuracy:.1%} on {results.clips:,} clips.")
    say(f"Macro F1 {results.macro_f1:.1%}.")
    if results.multi_label:
        say(f"Mean average precision {results.mean_average_precision:.1%}.")
    if (right := results.labelled_accuracy) is not None:
        say(f"As served, {results.labelled_share:.1%} get a label; {right:.1%} of those are right.")
    if (refused := results.background_refused) is not None:
        say(f"Of {results.background_clips:,} background clips, {refused:.1%} get no label.")
