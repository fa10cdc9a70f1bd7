"""Raven's selection tables."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from earmark.audio.folders import open_regular
from earmark.errors import EarmarkError, InvalidDataset
from earmark.formats import csv, export
from earmark.formats.cells import Times
from earmark.formats.documents import Document
from earmark.formats.export import as_text, probability_and_clock
from earmark.formats.finder import Finder
from earmark.formats.labels import Recordings
from earmark.formats.tables import Table, simplify

# Columns such as `Class` or `Tags` often hold something else, and count only without these.
LABELS = ["label", "species", "commonname", "annotation"]
SLACK_SECONDS = 0.11  # spreadsheets round times, and decoders differ on an mp3's length


class Raven(export.Table):
    """A selection table. Raven lays several recordings end to end, and counts time across them."""

    _selections = 0
    _offset_seconds = 0.0

    def _header(self) -> Sequence[str]:
        return (
            *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
            *("Low Freq (Hz)", "High Freq (Hz)", "Annotation"),
            *("Probability", "Clock Start", "Clock End"),
            *(("Begin Path", "File Offset (s)") if self._file() else ()),
            *("Peak (dBFS)", "SNR (dB)"),
        )

    def _row(self, event: Document) -> Sequence[str]:
        self._selections += 1
        return (
            *(str(self._selections), "Spectrogram 1", "1"),
            *(f"{self._offset_seconds + event[edge]:.6f}" for edge in ("start", "end")),
            *("0.0", str(self._summary["audio"]["sample_rate"] / 2), as_text(event["label"])),
            *probability_and_clock(event),
            *((*file, f"{event['start']:.6f}") if (file := self._file()) else ()),
            *csv.levels(event),
        )

    def _pieces(self) -> Iterator[bytes]:
        yield from super()._pieces()
        self._offset_seconds += self._summary["audio"]["duration"]


def is_selection_table(table: Table) -> bool:
    return "begintimes" in map(simplify, table.headings)


def label_column(table: Table) -> str | None:
    return table.column([*LABELS, *csv.COLUMNS["label"]])


def in_own_recordings(table: Table, recordings: Recordings, finder: Finder) -> Recordings:
    """With times from the start of each recording, not from that of the first."""
    starts = _stated_starts(table, recordings)
    if starts is None:
        starts = _counted_starts(table, recordings, finder)
    placed = {
        path: [row.shifted(starts[path]) for row in rows] for path, rows in recordings.items()
    }

    # A selection may run on into the next file.
    cells = table.cells(table.column(["endfile", "endpath"]))
    end_files = {number: cell for (number, _), cell in zip(table.rows, cells, strict=True)}
    for path, row in [(path, row) for path, rows in placed.items() for row in rows]:
        name = PureWindowsPath(end_files[row.number]).name
        if name and name != PureWindowsPath(row.file).name and path.name != name:
            rest = row.shifted(_seconds(path, table.path))
            placed.setdefault(path.parent / name, []).append(rest)
    return placed


def _stated_starts(table: Table, recordings: Recordings) -> dict[Path, float] | None:
    """When each recording starts, by `File Offset (s)`. A row that was typed in may lack it."""
    cells = table.cells(table.column(["fileoffsets", "fileoffset"]))
    offsets = {number: cell for (number, _), cell in zip(table.rows, cells, strict=True) if cell}
    times = Times(cells)
    starts: dict[Path, float] = {}
    for path, rows in recordings.items():
        for row in rows:
            if row.events and row.number in offsets:
                try:
                    offset = times.seconds(offsets[row.number], "file offset")
                except ValueError as error:
                    raise table.error(row.number, str(error)) from None
                begin = row.events[0].start
                expected = begin - starts.setdefault(path, begin - offset)
                if abs(expected - offset) > SLACK_SECONDS:
                    raise table.error(
                        row.number,
                        f"it starts {offset:g} s into {path.name} by its File Offset, but "
                        f"{expected:g} s by its Begin Time and the rows above. Correct one.",
                    )
    return starts if len(starts) == len(recordings) else None


def _counted_starts(table: Table, recordings: Recordings, finder: Finder) -> dict[Path, float]:
    """When each recording starts, by the lengths of those before it. Recordings that have no
    selection may have been among them, and tables may have been joined by hand."""
    begins = {
        path: [event.start for row in rows for event in row.events or ()] or [0]
        for path, rows in recordings.items()
    }
    apart = dict.fromkeys(begins, 0.0)
    if len(begins) == 1 and finder.named_after(table.path) in begins:
        return apart
    seconds = cache(lambda path: _seconds(path, table.path))

    def fits(path: Path, start: float) -> bool:
        first, last = min(begins[path]) - start, max(begins[path]) - start
        return first > -SLACK_SECONDS and bool(last < seconds(path))

    def end_to_end(order: list[Path]) -> dict[Path, float] | None:
        starts, start, latest = {}, 0.0, max(map(max, begins.values()))
        for path in order:
            if start > latest + SLACK_SECONDS or (path in begins and not fits(path, start)):
                break
            if path in begins:
                starts[path] = start
            if len(starts) == len(begins):
                return starts
            start += seconds(path)
        return None

    fit_apart = all(fits(path, 0) for path in apart)
    readings = {"count from the start of each file": apart if fit_apart else None}
    if len(begins) > 1 or not fit_apart:
        named = sorted(begins, key=lambda path: min(begins[path]))
        folders = {path.parent for path in named}
        beside = [path for path in finder.audio if path.parent in folders]
        readings["run on through all the files in their folder"] = end_to_end(beside)
        from_first = beside[beside.index(named[0]) :] if named[0] in beside else []
        readings[f"run on through the folder from {named[0].name}"] = end_to_end(from_first)
        readings["run on through the files that it names"] = end_to_end(named)
    possible = {tuple(sorted(starts.items())): how for how, starts in readings.items() if starts}
    if len(possible) == 1:
        return dict(*possible)
    problem = (
        "Its times may " + ", or ".join(possible.values())
        if possible
        else "Its times fit its recordings neither one by one nor laid end to end"
    )
    raise InvalidDataset(
        f"{table.path}: {problem}. In Raven, add the measurement File Offset (s) and save it again."
    )


def _seconds(path: Path, table: Path) -> float:
    from earmark.audio.decode import Recording

    try:
        with open_regular(path) as file, Recording(file) as recording:
            for _ in recording:
                pass
            return recording.info.duration
    except EarmarkError as error:
        raise InvalidDataset(
            f"{table} counts time across its recordings, so it needs the length of {path}. {error}"
        ) from None
