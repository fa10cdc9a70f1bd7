"""`earmark review`."""

import signal
import socket
import sys
import threading
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from earmark.cli.batch import finish, warn
from earmark.cli.clips import Best, Events, Labels, cut_with_progress
from earmark.cli.output import Json, note, print_json, print_table, say
from earmark.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from earmark.batch.precision import Estimate
    from earmark.batch.review import Review, Verdicts

SAMPLE = 100


def review(
    events: Events,
    output: Annotated[
        Path, Option(metavar="DATASET", file_okay=False, help="The folder for the verdicts.")
    ],
    label: Labels = None,
    best: Best = None,
    sample: Annotated[
        int | None,
        Option(min=1, metavar="N", help=f"N of each class, across the scores. Default: {SAMPLE}."),
    ] = None,
    precision: Annotated[
        float, Option(metavar="P", help="Find the threshold that gives this precision.")
    ] = 0.9,
    report: Annotated[
        bool, Option("--report", help="Only print the precision of the verdicts so far.")
    ] = False,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
    as_json: Json = False,
) -> None:
    """Check detections by ear on a local page. Gives a dataset, and each class's precision."""
    from earmark.batch.detections import choose, read_detections
    from earmark.batch.review import Review, Verdicts

    if not 0 < precision <= 1:
        raise InvalidInput("--precision is above 0 and at most 1, such as 0.9.")
    detections = read_detections(events, label or ())
    warn(detections.warnings)
    verdicts = Verdicts(output, detections)
    if not report:
        if not (best or sample):  # a search's matches are wanted for training, so the best first
            is_search = detections.scored_by == "similarity"
            best, sample = (SAMPLE, None) if is_search else (None, SAMPLE)
        with closing(Review(verdicts, choose(detections.wanted, best, sample))) as session:
            failures = cut_with_progress({each: session.heard(each) for each in session.waiting})
            session.keep_audible()
            if not session.chosen:
                finish(failures)
            warn(failures)
            _serve(session, precision, port, browser and sys.stderr.isatty())
    _print(verdicts, precision, as_json)


def _serve(session: "Review", precision: float, port: int, in_browser: bool) -> None:
    from earmark.api.review import HOST, Page

    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise Unavailable(f"Cannot listen on port {port}. Choose another --port.") from error
    with listener, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        page = Page(session, precision, listener)
        note(f"{len(session.waiting):,} to review at {page.url}")
        note("Each verdict is saved at once. Press Ctrl-C to end.")
        if in_browser:
            threading.Thread(target=webbrowser.open, args=[page.url], daemon=True).start()
        page.serve()


def _print(verdicts: "Verdicts", wanted: float, as_json: bool) -> None:
    classes, scored_by = verdicts.precisions(wanted), verdicts.detections.scored_by
    if as_json:
        print_json({"scored_by": scored_by, "wanted_precision": wanted, "classes": classes})
        return
    if not (classes := [each for each in classes if each.overall.reviewed]):
        say("None of these detections has a verdict yet.")
        return
    rows = [
        (each.label, name, band.detections, f"{band.right} of {band.reviewed}", _share(band))
        for each in classes
        for name, band in [
            *((f"{band.low:.2f} to {band.high:.2f}", band) for band in reversed(each.bands)),
            ("all", each.overall),
        ]
    ]
    header = "CLASS", scored_by.upper(), "DETECTIONS", "RIGHT", "PRECISION (95% INTERVAL)"
    print_table(header, rows)
    say("")
    for each in classes:
        if kept := each.threshold:
            say(
                f"{each.label}: a threshold of {kept.low} keeps {kept.detections:,} of "
                f"{each.overall.detections:,} detections, with a precision of {_share(kept)}."
            )
        else:
            say(f"{each.label}: no threshold is known to give a precision of {100 * wanted:g}%.")


def _share(estimate: "Estimate") -> str:
    if not (interval := estimate.interval):
        return ""
    return f"{estimate.precision:.0%} ({interval[0]:.0%} to {interval[1]:.0%})"
