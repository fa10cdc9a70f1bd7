"""Events as comma-separated values, and reading any table by the names of its columns."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from earmark.formats import export
from earmark.formats.cells import Times, commas_separate, is_blank, labels_in
from earmark.formats.documents import Document
from earmark.formats.labels import LabelledEvent, Row
from earmark.formats.tables import NotLabels, Table, simplify


def _with_units(names: str) -> list[str]:
    units = "s", "sec", "secs", "seconds", "ms", ""
    return [name + unit for name in names.split() for unit in units]


# What each column may be called, without case, spaces or punctuation. Earlier names win.
_NAMES = {
    "file": "slicefilename filename file filepath path relativepath audiofilename audiofile "
    "audiofilepath audiopath fname beginpath beginfile infile filenames audio clip wav",
    "label": "label labels eventlabel eventlabels classname class classes category categories "
    "scenelabel species manualid commonname top1match annotation tag tags sound scene target "
    "scientificname speciescode classid",
    "probability": "probability confidence similarity",
    "source": "srcfile fsid identifier sourceid sourcefile sourcerecording source recordingid "
    "recording group",
    "fold": "fold kfold",
    "split": "split subset set partition",
}
COLUMNS = {column: names.split() for column, names in _NAMES.items()} | {
    "start": _with_units("begintime start starttime begin onset"),
    "end": _with_units("endtime end stop stoptime offset"),
    "duration": _with_units("deltatime duration"),
}
COLUMNS["start"].sort(key=lambda name: name == "starttime")  # beside `start`, it is a clock time
COLUMNS["end"].sort(key=lambda name: name == "endtime")
PLURALS = {"labels", "eventlabels", "classes", "categories", "tags"}
LEVELS = "peak_dbfs", "snr_db"


class Csv(export.Table):
    def _header(self) -> Sequence[str]:
        columns = ["start", "end", "label", "probability", "start_time", "end_time", *LEVELS]
        return ["file", *columns] if self._file() else columns

    def _row(self, event: Document) -> Sequence[str]:
        details = *export.probability_and_clock(event), *levels(event)
        return *self._file(), *super()._row(event), *details

    def _lines(self, rows: Iterable[Sequence[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()


def levels(event: Document) -> Sequence[str]:
    return ["" if (level := event.get(name)) is None else f"{level:.1f}" for name in LEVELS]


def is_header(headings: set[str]) -> bool:
    found = {column for column, names in COLUMNS.items() if headings.intersection(names)}
    if any(heading.endswith(("filename", "filenames")) for heading in headings):
        found.add("file")
    return {"file", "label"} <= found or len(found & {"start", "end", "duration"}) > 1


def columns_of(table: Table) -> dict[str, str]:
    """The heading of each column that the table has."""
    columns = {key: name for key, names in COLUMNS.items() if (name := table.column(names))}
    if "file" not in columns:  # AudioFolder's may have any name that ends in `_file_name`
        names = [each for each in table.headings if simplify(each).rstrip("s").endswith("filename")]
        if names[1:]:
            raise NotLabels(
                table.path,
                f"Its recordings may be those of {names[0]!r} or of {names[1]!r}. "
                "Call one of these columns `file_name`.",
            )
        if names:
            columns["file"] = names[0]
    if simplify(columns.get("end", "")).startswith("offset") and "start" not in columns:
        columns["start"] = columns.pop("end")  # as in Kaleidoscope, with a duration
    # UrbanSound8K's times say where in its source a clip was cut from.
    if simplify(columns.get("file", "")) == "slicefilename" or not {"end", "duration"} & {*columns}:
        columns.pop("start", None)
    return columns


def read(table: Table, columns: Mapping[str, str]) -> list[Row]:
    if "label" not in columns and table.rows:
        raise NotLabels(
            table.path,
            f"None of its columns ({', '.join(table.headings[:20])}) is known to hold labels. "
            "Call that column `label`, or in Raven `Annotation`.",
        )
    times = ("start", "end" if "end" in columns else "duration") if "start" in columns else ()
    wanted = "file", "label", "probability", "source", "fold", "split", *times
    cells = {key: table.cells(columns.get(key)) for key in wanted}
    clock = Times(cell for key in times for cell in cells[key])
    units = {key: 1000 if simplify(columns[key]).endswith("ms") else 1 for key in times}
    plural = simplify(columns.get("label", "")) in PLURALS
    commas = plural or commas_separate(cell for cell in cells["label"] if cell[:1] != "[")

    def events(row: dict[str, str], labels: tuple[str, ...]) -> tuple[LabelledEvent, ...]:
        if not labels and all(is_blank(row[key]) for key in times):
            return ()
        start, end = (clock.seconds(row[key], key) / units[key] for key in times)
        end = round(start + end, 6) if "duration" in times else end
        if end < start:
            raise ValueError(f"it ends at {end:g} s, before it starts at {start:g} s.")
        if not labels:
            raise ValueError("it has no label. Give it one, or delete it.")
        probability = None
        with suppress(ValueError):
            probability = float(row["probability"].replace(",", "."))
        return tuple(LabelledEvent(start, end, label, probability) for label in labels)

    rows = []
    for (number, _), *values in zip(table.rows, *cells.values(), strict=True):
        row = dict(zip(wanted, values, strict=True))
        try:
            labels = None if is_blank(row["label"]) else labels_in(row["label"], commas)
            said = (None, events(row, labels or ())) if times else (labels, None)
        except ValueError as error:
            raise table.error(number, str(error)) from None
        rest = ("" if is_blank(row[key]) else row[key] for key in ("source", "fold", "split"))
        rows.append(Row(number, row["file"], *said, *rest))
    return rows
