"""The one reader of tables: text as people and spreadsheets save it, JSON, and Parquet."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from earmark.errors import InvalidDataset

MAX_BYTES = 200_000_000
MAX_ROWS = 5_000_000
SEPARATORS = "\t,;|"
HEADER_WITHIN_ROWS = 30
HEADER_WITHIN_CHARACTERS = 1 << 18

Record = dict[str, Any]
Line = tuple[int, list[str]]

csv.field_size_limit(MAX_BYTES)  # Label Studio puts all of a recording's events in one cell


class NotLabels(InvalidDataset):
    """A table that looks as if it were about recordings, but from which no labels can be read."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason


class NoRows(NotLabels):
    """A header alone, and nothing to say which recording it is about."""


@dataclass(frozen=True)
class Table:
    path: Path
    headings: Sequence[str]
    rows: Sequence[tuple[int, Record]]  # each with its number, for messages
    counted_in: str = "line"
    headed: bool = True

    def error(self, number: int, problem: str) -> InvalidDataset:
        return InvalidDataset(f"{self.path}, {self.counted_in} {number}: {problem}")

    def column(self, names: Sequence[str]) -> str | None:
        """The heading with the earliest of these simplified names. An empty column comes last."""
        found = [heading for heading in self.headings if simplify(heading) in names]
        found.sort(key=lambda heading: names.index(simplify(heading)))
        filled = {key for _, row in self.rows for key in found if row.get(key) not in (None, "")}
        return min(found, key=lambda heading: heading not in filled, default=None)

    def cells(self, heading: str | None) -> list[str]:
        """A column as text, with lists as JSON. One that is not there is empty."""
        return [self._as_text(number, row.get(heading or "\0")) for number, row in self.rows]

    def _as_text(self, number: int, value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, default=str)
        cell = str(value).strip()
        if "\n" in cell:
            raise self.error(number, "a cell runs over lines. Close its quote.")
        if "\ufffd" in cell:  # older code pages cannot be told apart, and a guess would garble it
            raise self.error(number, "it is not Unicode. Save it as UTF-8 (in Excel, CSV UTF-8).")
        return re.sub(r"""^'(?=\s*[-=+@"])""", "", cell)  # our writers' guard against formulas


def simplify(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def read_text(path: Path) -> str:
    _check_size(path, path.stat().st_size)
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")  # Unicode, by its mark


def _check_size(path: Path, size: int, rows: int = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS:
        limit = f"{MAX_BYTES // 10**6} MB and {MAX_ROWS:,} rows"
        raise NotLabels(path, f"It is over the limit for one table, {limit}. Split it.")


def from_text(
    path: Path,
    text: str,
    is_header: Callable[[set[str]], bool],
    guess_header: Callable[[list[str]], Sequence[str]],
) -> Table | None:
    """The header is the first row whose simplified cells satisfy `is_header`, under any separator.
    Without one, `guess_header` may name the columns from a row. Titles above are passed over."""
    _check_size(path, len(text), text.count("\n"))
    head = text[:HEADER_WITHIN_CHARACTERS]
    openings = [
        (line, separator, cells)
        for separator in SEPARATORS
        for line, cells in islice(_lines(path, head, separator), HEADER_WITHIN_ROWS)
    ]
    openings.sort(key=lambda opening: opening[0])
    for first, separator, headings in openings:
        if is_header({*map(simplify, headings)}):
            rows = []
            for line, cells in _lines(path, text, separator):
                if line > first and cells != headings:  # joined files repeat their header
                    if any(cells[len(headings) :]):
                        raise InvalidDataset(
                            f"{path}, line {line}: it has more cells than the header. "
                            f"Put quotes around a cell that holds {separator!r}."
                        )
                    rows.append((line, _record(headings, cells)))
            return Table(path, list(dict.fromkeys(headings)), rows)

    guesses = [(guess_header(cells), separator) for _, separator, cells in openings]
    guess, separator = max(guesses, key=lambda pair: len(pair[0]), default=((), ""))
    if len(guess) < 2:
        return None
    lines = _lines(path, text, separator)
    body = dropwhile(lambda line: not any(line[1][1:]) and not guess_header(line[1]), lines)
    rows = [(line, _record(guess, cells)) for line, cells in body]
    return Table(path, guess, rows, headed=False)


def _lines(path: Path, text: str, separator: str) -> Iterator[Line]:
    """Rows that are not empty, each with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidDataset(f"{path}, line {line}: {error}. Look for an open quote.") from None


def _record(headings: Sequence[str], cells: list[str]) -> Record:
    return dict(reversed([*zip(headings, cells, strict=False)]))  # of two namesakes, the first


def from_json(path: Path, text: str) -> Table:
    """Objects one after another, as in JSON Lines, or a list of them."""
    decoder, values, line, counted = json.JSONDecoder(), [], 1, 0
    visible, end = re.compile(r"\S"), 0
    try:
        while start := visible.search(text, end):
            line += text.count("\n", counted, start.start())
            value, end = decoder.raw_decode(text, counted := start.start())
            values.append((line, value))
            _check_size(path, 0, len(values))
    except json.JSONDecodeError as error:
        raise InvalidDataset(f"{path}, line {error.lineno}: it is not JSON. {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InvalidDataset(f"{path}, line {line}: a value is too long or too deep.") from None
    if len(values) == 1 and isinstance(values[0][1], list):
        return from_records(path, [*enumerate(values[0][1], 1)], "record")
    return from_records(path, values, "line")


def from_parquet(path: Path) -> Table:
    try:
        from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]
    except ImportError:
        raise NotLabels(
            path, "Reading Parquet needs `pip install pyarrow`. Or save the table as CSV."
        ) from None
    try:
        with parquet.ParquetFile(path) as file:
            if "bytes" in file.schema.names:
                raise NotLabels(
                    path, "It holds the audio itself. Save that as files, with a metadata.csv."
                )
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_size(path, sum(each.total_byte_size for each in groups), file.metadata.num_rows)
            return from_records(path, [*enumerate(file.read().to_pylist(), 1)], "row")
    except (ArrowException, OSError, ValueError, OverflowError) as error:
        raise InvalidDataset(f"{path} cannot be read as Parquet: {error}") from None


def from_records(path: Path, values: Sequence[tuple[int, object]], counted_in: str) -> Table:
    """`{"audio": {"path": …}}` also gives the column `audio.path`."""
    rows = [
        (number, value | dict(_inner_text(value)))
        for number, value in values
        if isinstance(value, dict)
    ]
    return Table(path, list(dict.fromkeys(key for _, row in rows for key in row)), rows, counted_in)


def _inner_text(record: Record) -> Iterator[tuple[str, str]]:
    for outer, value in record.items():
        for inner, text in value.items() if isinstance(value, dict) else ():
            if isinstance(text, str):
                yield f"{outer[:100]}.{inner}", text
