"""A run's results on stdout, and its progress, warnings and failures on stderr."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TextIO

from earmark.batch.classify import Where, classify
from earmark.batch.documents import Classification, read_ndjson, write
from earmark.batch.run import Run
from earmark.batch.sources import display, find, is_folder
from earmark.cli.batch import warn
from earmark.cli.classify.plain import Plain
from earmark.cli.output import note
from earmark.cli.progress import Screen
from earmark.errors import InvalidInput
from earmark.formats.export import Export
from earmark.formats.exports import EXPORTS, Format, options_for
from earmark.inference.options import Options
from earmark.settings import Settings

Shown = Format | Literal["table"]


def classify_and_print(
    paths: Sequence[Path], format: Shown, options: Options, where: Where, output: Path | None
) -> bool:
    """Whether every recording was classified."""
    screen, settings, task = Screen(), Settings(), _task(format, options, output)
    table = None if format == task.format else _table(format, task.options, paths, screen.stdout)
    with ExitStack() as stack:
        found = find(paths, stack)
        if not (count := len(found.sources)):
            warn(found.failures, "Error")
            return False
        if count > 1:
            _check_many(count, format, options, output)
        run = stack.enter_context(classify(found, task, where, output, settings))
        stack.enter_context(screen.progress("Classifying", count))
        for outcome in run.outcomes(screen.advance):
            if not output:
                screen.write(write(read_ndjson(outcome.chunks), table) if table else outcome.chunks)
            warn((outcome.source.typed, warning) for warning in outcome.warnings)
    warn(run.failures, "Error")
    if output or (count > 1 and (run.resumed or run.failures)):
        note(_tally(run, output))
    return not run.failures


def _task(format: Shown, options: Options, output: Path | None) -> Classification:
    """A printed table may hold several recordings, so it is put together from their ndjson."""
    if format == "table":
        return Classification("ndjson", options_for("csv", options), absolute_names=False)
    saved = format if output or format == "json" else "ndjson"
    return Classification(saved, options_for(format, options), bool(output) or format == "raven")


def _table(format: Shown, options: Options, paths: Sequence[Path], stdout: TextIO) -> Export:
    if format != "table":
        return EXPORTS[format](options)
    brief = any(map(is_folder, paths))
    if not stdout.isatty():
        return Plain(options, brief=brief)
    from earmark.cli.classify.terminal import Drawn  # slow to import

    return Drawn(options, stdout, brief=brief)


def _check_many(count: int, format: Shown, options: Options, output: Path | None) -> None:
    if options.start_time:
        raise InvalidInput(
            f"--start-time is one recording's, but there are {count:,}. Name one file."
        )
    if format == "audacity" and not output:
        raise InvalidInput(
            "An Audacity label track is one recording's. Add --output FOLDER to get one each."
        )


def _tally(run: Run, output: Path | None) -> str:
    retry = "; the same command retries only those" if run.resumable else ""
    return (
        f"Classified {run.succeeded:,} recording{'' if run.succeeded == 1 else 's'}"
        + (f" ({run.resumed:,} in an earlier run)" if run.resumed else "")
        + (f" into {display(output)}." if output else ".")
        + (f" {len(run.failures):,} failed{retry}." if run.failures else "")
    )
