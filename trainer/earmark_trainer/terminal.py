"""How training and evaluation look in a terminal: progress on stderr, results on stdout."""

import sys
import time
from contextlib import redirect_stdout
from typing import Self

import numpy as np
from rich import progress as bars
from rich.console import Console

from earmark.cli.output import note, print_table, printable, say
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.files import as_text
from earmark_trainer.evaluation.evaluate import Comparison
from earmark_trainer.evaluation.events import AtThreshold, EventResults
from earmark_trainer.evaluation.metrics import Results
from earmark_trainer.progress import Progress, Watcher, listing

SHOWN = 20  # of skipped files and of disagreements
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
        skipped = {as_text(path): reason for path, reason in clips.skipped.items()}
        self.skipped |= skipped
        for path, reason in list(skipped.items())[:SHOWN]:
            note(printable(f"Skipped {path}: {reason}"))
        if len(skipped) > SHOWN:
            note(f"Skipped {len(skipped):,} files in all. --json lists them.")
        if clips.damaged:
            names = listing([str(path) for path in clips.damaged])
            self.warn(f"Only the readable part of damaged files is used: {names}.")
        kind = ", whose classes may overlap" if clips.multi_label and clips.labels else ""
        note(printable(f"Found {layout}{kind}:"))
        none = "(background)" if clips.labels else "(unlabelled)"
        columns = np.column_stack([clips.targets > 0, ~clips.targets.any(1)]).T
        rows = [
            [label, on.sum(), len(set(clips.sources[on])), f"{minutes:,.1f}"]
            for label, on in zip((*clips.labels, none), columns, strict=True)
            if (minutes := clips.lengths[on].sum() / clips.sample_rate / 60)
        ]
        with redirect_stdout(sys.stderr):
            print_table(["CLASS", "CLIPS", "SOURCES", "MINUTES"], rows)

    def warn(self, text: str) -> None:
        note(printable(f"Warning: {text}"))


def print_results(results: Results) -> None:
    """Events come first, since they say most about how the version will do in the field."""
    if events := results.events:
        _print_events(events, results.clips)
    print_table(
        ["CLASS", "CLIPS", "PRECISION", "RECALL", "F1"],
        [
            [row.label, row.clips, *(f"{x:.1%}" for x in (row.precision, row.recall, row.f1))]
            for row in results.classes
            if row.clips
        ],
    )
    say("")
    low, high = results.accuracy_interval or (0, 1)
    say(f"Accuracy {results.accuracy:.1%} on {results.clips:,} clips ({low:.1%} to {high:.1%}).")
    say(f"Macro F1 {results.macro_f1:.1%}.")
    if results.multi_label:
        say(f"Mean average precision {results.mean_average_precision:.1%}.")
    if (right := results.labelled_accuracy) is not None:
        say(f"As served, {results.labelled_share:.1%} get a label; {right:.1%} of those are right.")
    if (refused := results.background_refused) is not None:
        say(f"Of {results.background_clips:,} background clips, {refused:.1%} get no label.")


def print_comparison(comparison: Comparison) -> None:
    both = comparison.first, comparison.second
    names = [f"{each.name}:{each.version}" for each in both]
    rows = []
    if events := [each.events for each in both if each.events]:
        rows += [
            ["event F1", *(f"{each.f1:.2f}" for each in events)],
            ["sharp F1", *(f"{each.sharp_f1:.2f}" for each in events)],
            ["found", *(str(each.found) for each in events)],
            ["missed", *(str(each.missed) for each in events)],
            ["false an hour", *(f"{each.false_per_hour:.1f}" for each in events)],
        ]
    rows += [
        ["clip accuracy", *(f"{each.accuracy:.1%}" for each in both)],
        ["clip macro F1", *(f"{each.macro_f1:.1%}" for each in both)],
    ]
    print_table(["MEASURE", *names], rows)
    say("")
    chance = f"(p = {comparison.p_value:.2g})"
    if comparison.beyond_chance:
        say(f"{names[comparison.difference > 0]} has the better {comparison.measure} {chance}.")
    else:
        say(f"The difference in {comparison.measure} may be chance {chance}.")
    if disagreements := comparison.disagreements:
        say("")
        shown = [
            [each.file, each.start and f"{each.start:.2f}", each.truth, each.first, each.second]
            for each in disagreements[:SHOWN]
        ]
        print_table(["FILE", "START", "TRUTH", *names], shown)
    if len(disagreements) > SHOWN:
        say(f"They disagree in {len(disagreements):,} places in all. --json lists them.")


def _print_events(events: EventResults, clips: int) -> None:
    low, high = events.f1_interval
    say(f"Event F1 {events.f1:.2f} (95% interval {low:.2f} to {high:.2f}), {events.where(clips)}.")
    say("")
    scores = [
        (each.label, each) for each in events.classes if each.found + each.missed + each.false
    ]
    print_table(
        ["CLASS", "FOUND", "MISSED", "FALSE/HOUR", "PRECISION", "RECALL", "F1", "BEST THRESHOLD"],
        [
            [
                *(label, score.found, score.missed, f"{score.false_per_hour:.1f}"),
                *(f"{share:.2f}" for share in (score.precision, score.recall, score.f1)),
                _best_threshold(score.thresholds),
            ]
            for label, score in [*scores, ("(all)", events)]
        ],
    )
    say("")


def _best_threshold(curve: list[AtThreshold]) -> str | None:
    """Of those that are equally good, the one nearest to the middle."""
    best = max(curve, key=lambda at: (at.f1, -abs(at.threshold - 0.5)), default=None)
    return f"{best.threshold} (F1 {best.f1:.2f})" if best else None
