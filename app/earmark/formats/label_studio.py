"""Label Studio's exports: JSON, JSON-MIN, CSV and TSV, and what it saves to cloud storage."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from earmark.errors import InvalidDataset
from earmark.formats.cells import AUDIO_NAME, is_blank
from earmark.formats.csv import COLUMNS
from earmark.formats.finder import Finder
from earmark.formats.tables import Record, Table, simplify

OWN_COLUMNS = re.compile(r"id|annotator|annotation_id|(cre|upd)ated_at|lead_time|agreement")
UPLOAD = re.compile(r"(?:.*/)?upload/(?:\d+/)?((?:[0-9a-f]{8}-)?([^/]*))")


class Annotation(NamedTuple):
    """One person's work on one recording."""

    number: int
    address: str
    values: dict[str, list[Record]]  # by the name of their control, such as `label`
    ground_truth: bool = False


def is_header(headings: set[str]) -> bool:
    return {"annotationid", "annotator", "id"} <= headings


def is_export(table: Table) -> bool:
    headings = {*table.headings}
    tasks = "data" in headings and bool(headings & {"annotations", "completions"})
    flat = is_header({*map(simplify, headings)}) and not {"start", "end"} <= headings
    return tasks or flat or {"task", "result"} <= headings or _has_regions(table)


def _has_regions(table: Table) -> bool:
    """Its own columns may have been deleted in a spreadsheet."""
    values = (_parsed(cell) for _, row in table.rows[:30] for cell in row.values())
    lists = (each for each in values if isinstance(each, list) and each)
    return any(isinstance(one, dict) and {"start", "labels"} <= {*one} for one, *_ in lists)


def as_labels(table: Table, finder: Finder) -> Table:
    """A row for each region, or for each recording where there are only choices."""
    annotations: list[Annotation] = []
    for number, row in table.rows:
        try:
            annotations += _annotations(number, row)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise table.error(number, "it is not as Label Studio writes it.") from None
    controls, timed = _controls(table, annotations)
    name_of = _file_names(finder)

    chosen: dict[str, tuple[int, list[Record]]] = {}
    trusted = {each.address for each in annotations if each.ground_truth}
    for number, address, values, ground_truth in annotations:
        if address in trusted and not ground_truth:
            continue
        rows = [
            {"start": value.get("start"), "end": value.get("end"), "label": _names(value)}
            for control in controls
            for value in values.get(control, [])
        ]
        rows.sort(key=str)
        if chosen.setdefault(file := name_of(address), (number, rows))[1] != rows:
            raise table.error(
                number,
                f"{file} has two annotations that differ, this one and one in {table.counted_in} "
                f"{chosen[file][0]}. Delete one, or mark one as ground truth and export as JSON.",
            )
    return replace(
        table,
        headings=["file", "label", *(["start", "end"] if timed else [])],
        rows=[
            (number, row | {"file": file})
            for file, (number, rows) in chosen.items()
            for row in rows or [{}]
        ],
    )


def _annotations(number: int, row: Record) -> Iterator[Annotation]:
    """Predictions, drafts and skipped tasks are nobody's labels."""
    task = row["task"] | {"annotations": [row]} if "result" in row else row
    if isinstance(task.get("data"), dict):
        for each in task.get("annotations") or task.get("completions") or []:
            values = defaultdict(list)
            for result in each.get("result") or []:
                if "value" in result:  # a relation has none
                    values[str(result.get("from_name"))].append({**result["value"]})
            if not each.get("was_cancelled") and not each.get("skipped"):
                address = task["data"][_audio_key(task["data"])]
                yield Annotation(number, address, values, bool(each.get("ground_truth")))
    elif row.get("annotation_id", "deleted") not in (None, ""):
        key = _audio_key(row)
        others = (name for name in row if name != key and not OWN_COLUMNS.fullmatch(name))
        yield Annotation(number, row[key], {name: _values(row[name]) for name in others})


def _audio_key(data: Record) -> str:
    texts = [key for key, value in data.items() if isinstance(value, str) and value]
    named = [key for key in texts if AUDIO_NAME.fullmatch(_path(data[key]))]
    return [*(key for key in ("audio", "url") if key in texts), *named][0]


def _parsed(cell: object) -> Any:
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _values(cell: object) -> list[Record]:
    """The flat exports write a single choice as its name alone."""
    value = _parsed(cell)
    if isinstance(value, str) and value.startswith(("[{", '{"')):
        raise ValueError
    return [
        {"choices": [each]} if isinstance(each, str) else each
        for each in (value if isinstance(value, list) else [value])
        if isinstance(each, dict) or (isinstance(each, str) and not is_blank(each))
    ]


def _names(value: Record) -> list[object]:
    """A taxonomy gives the path to each label."""
    names = value.get("labels") or value.get("choices") or value.get("taxonomy")
    names = names if isinstance(names, list) else []
    return [name[-1] if name and isinstance(name, list) else name for name in names]


def _controls(table: Table, annotations: list[Annotation]) -> tuple[list[str], bool]:
    """Which controls hold the classes, and whether they mark regions."""
    named = [
        (control, value)
        for each in annotations
        for control, values in each.values.items()
        for value in values
        if _names(value)
    ]
    timed = [(control, value) for control, value in named if "start" in value]
    if regions := {control for control, value in timed if "labels" in value}:
        return sorted(regions), True  # other controls then say something about the regions
    controls = sorted({control for control, _ in timed or named})
    known = [each for each in controls if simplify(each) in (*COLUMNS["label"], "choice", "topic")]
    if len(controls := known or controls) > 1:
        raise InvalidDataset(
            f"{table.path}: the classes may be those of {controls[0]!r} or of {controls[1]!r}. "
            "Export it as CSV, and delete the column that does not hold them."
        )
    return controls, bool(timed)


def _path(address: str) -> str:
    if local := re.search(r"[?&]d=([^&]*)", address):
        return unquote(local[1])
    if stored := re.search(r"[?&]fileuri=([^&]*)", address):
        with suppress(ValueError):
            address = base64.urlsafe_b64decode(unquote(stored[1])).decode()
    if url := re.match(r"https?://[^/]*/([^?#]*)", address):
        return unquote(url[1])
    return re.sub(r"^\w[\w-]+://[^/]*/", "", address)


def _file_names(finder: Finder) -> Callable[[str], str]:
    """An upload is given a prefix, and loses the characters that are not safe in a name."""
    originals = {
        re.sub(r"[^-\w.]", "", path.name.replace(" ", "_")): path.name for path in finder.audio
    }

    def name_of(address: str) -> str:
        if not (upload := UPLOAD.fullmatch(path := _path(address))):
            return path
        stored, name = map(unquote, upload.groups())
        return next(filter(finder.named, (stored, name)), originals.get(name, name))

    return name_of
