"""`earmark clips`, and the options that `review` shares with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from earmark.cli.batch import Jobs, finish, warn
from earmark.cli.output import Json, report
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.batch.cutting import Cut
    from earmark.batch.detections import Detection
    from earmark.batch.sources import Failure

MAX_CONTEXT_SECONDS = 60

Events = Annotated[
    Path, Argument(metavar="EVENTS", help="A table or a folder that classify or search wrote.")
]
Labels = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="LABEL",
        help="Only this class. Repeatable. For a search's matches, the class to give them.",
    ),
]
Best = Annotated[int | None, Option(min=1, metavar="N", help="Each class's N most probable.")]


def clips(
    events: Events,
    output: Annotated[
        Path, Option(metavar="FOLDER", file_okay=False, help="It gets a folder for each class.")
    ],
    label: Labels = None,
    best: Best = None,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="N of each class, across the probabilities.")
    ] = None,
    context: Annotated[
        float, Option(metavar="SECONDS", help="Sound kept before and after each event.")
    ] = 1,
    as_json: Json = False,
    jobs: Jobs = None,
) -> None:
    """Cut events out of their recordings, into a folder for each class."""
    from earmark.batch.clips import plan
    from earmark.batch.detections import choose, read_detections
    from earmark.batch.sources import display

    if not 0 <= context <= MAX_CONTEXT_SECONDS:
        raise InvalidInput(f"--context is from 0 to {MAX_CONTEXT_SECONDS} seconds.")
    detections = read_detections(events, label or ())
    warn(detections.warnings)
    cuts = plan(choose(detections.wanted, best, sample), output, context)
    failures = cut_with_progress(cuts, jobs)
    made = [
        {
            "clip": display(cut.path),
            "file": display(each.recording),
            "start": each.start,
            "end": each.end,
            "label": each.label,
            detections.scored_by: each.score,
        }
        for each, cut in cuts.items()
        if cut.path.exists()
    ]
    count = f"{len(made):,} clip{' is' if len(made) == 1 else 's are'}"
    report(as_json, made, f"{count} in {display(output)}.")
    finish(failures)


def cut_with_progress(cuts: "Mapping[Detection, Cut]", jobs: int | None = None) -> "list[Failure]":
    from earmark.batch.clips import Cutting
    from earmark.cli.progress import Screen
    from earmark.settings import Settings

    screen, cutting = Screen(), Cutting(cuts, Settings().audio_limits)
    with screen.progress("Cutting", len(cutting.recordings)):
        return cutting.run(jobs, screen.advance)
