"""Results in a terminal, with bars and a timeline."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from earmark.cli.classify.plain import UNKNOWN, shown_label
from earmark.cli.output import printable
from earmark.formats.documents import Document
from earmark.formats.export import Export
from earmark.inference.options import Options

BAR_CELLS = 30
LABEL_CELLS = 32
LEVELS = "·▁▂▃▄▅▆▇█"
SHOWN_TRACKS = 12
SHOWN_EVENTS = 20


def clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{hundredths / 100:05.2f}"


def _probabilities(summary: Document) -> dict[str | None, float]:
    """Of the classes, and under None of unknown sound, if the model estimates that."""
    unknown = {} if summary["unknown"] is None else {None: summary["unknown"]}
    return {**summary["probabilities"], **unknown}


def _bar(probability: float, cells: int) -> str:
    whole, eighths = divmod(round(probability * cells * 8), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(cells)


class Drawn(Export):
    def __init__(self, options: Options, file: TextIO, *, brief: bool) -> None:
        super().__init__(options)
        self._brief, self._terminal = brief, Console(file=file, highlight=False)

    def _pieces(self) -> Iterator[bytes]:
        with self._terminal.capture() as capture:
            if self._brief:
                self._terminal.print(self._line(), soft_wrap=True)
            else:
                self._terminal.print(*self._block(), sep="\n", end="\n")
        yield capture.get().encode()

    def _line(self) -> Text:
        summary = self._summary
        probability = _probabilities(summary).get(summary["label"])
        label = Text(shown_label(summary), "dim" if summary["label"] is None else "bold")
        label.truncate(20, overflow="ellipsis", pad=True)
        share = "" if probability is None else f"{probability:.0%}"
        bar = _bar(probability or 0, 10), "cyan"
        return Text.assemble(label, " ", bar, f" {share:>4}  ", printable(summary["file"]))

    def _block(self) -> Iterator[RenderableType]:
        summary = self._summary
        model = printable("{name}:{version}".format_map(summary["model"]))
        facts = f"  {clock(summary['audio']['duration'])}, {model}", "dim"
        yield Text.assemble(printable(summary["file"]), ": ", (shown_label(summary), "bold"), facts)
        classes = _grid("left", "left", "right")
        cells = max(5, min(BAR_CELLS, self._terminal.width - LABEL_CELLS - 14))
        for label, value in _probabilities(summary).items():
            style = "cyan" if label == summary["label"] else "dim"
            name = _label(UNKNOWN if label is None else label)
            classes.add_row(name, Text(_bar(value, cells), style), f"{value:.1%}")
        if classes.rows:
            yield from ("", classes)
        yield from self._timeline()
        yield ""

    def _timeline(self) -> Iterator[RenderableType]:
        """A track for each class with events, as high as they are probable; then the first few."""
        duration = self._summary["audio"]["duration"]
        cells = max(20, min(100, self._terminal.width - LABEL_CELLS - 6))
        tracks: dict[str, list[int]] = {}
        count = 0
        for event in chain.from_iterable(self._events.chunks()):
            count += 1
            track = tracks.setdefault(event["label"], [0] * cells)
            first, last = (round(event[edge] / duration * cells) for edge in ("start", "end"))
            for cell in range(min(first, cells - 1), max(last, min(first + 1, cells))):
                track[cell] = max(track[cell], 1, round(event["probability"] * (len(LEVELS) - 1)))
        if not count:
            return
        timeline = _grid("left", "left")
        for label in sorted(tracks, key=lambda label: -max(tracks[label]))[:SHOWN_TRACKS]:
            marks = ((LEVELS[level], "green" if level else "dim") for level in tracks[label])
            timeline.add_row(_label(label), Text.assemble(*marks))
        timeline.add_row("", Text("0:00" + clock(duration).rjust(cells - 4), "dim"))
        events = _grid("left", "right", "right", "right", "right", "left")
        for event in islice(chain.from_iterable(self._events.chunks()), SHOWN_EVENTS):
            times = clock(event["start"]), f"to {clock(event['end'])}"
            when = Text(printable(event.get("start_time", "")), "dim")
            snr = f"SNR {event['snr_db']:.0f} dB"
            events.add_row(_label(event["label"]), *times, f"{event['probability']:.0%}", snr, when)
        yield from ("", timeline, "", events)
        if count > SHOWN_EVENTS:
            yield Text(f"  and {count - SHOWN_EVENTS:,} more; --format csv lists them all", "dim")


def _label(label: str) -> Text:
    text = Text(f"  {printable(label)}")
    text.truncate(LABEL_CELLS, overflow="ellipsis")
    return text


def _grid(*justifications: JustifyMethod) -> Table:
    table = Table.grid(padding=(0, 2))
    for justify in justifications:
        table.add_column(justify=justify, no_wrap=True)
    return table
