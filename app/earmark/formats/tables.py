"""The one reader of label and annotation files, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from earmark.errors import InvalidDataset

# What each column may be called, without case, spaces or punctuation. Earlier names win.
COLUMNS = {
    "file": "slicefilename filename file filepath path relativepath audiofilename audiofile "
    "audiopath fname beginpath beginfile audio clip wav",
    "label": "label labels classname class classes category categories scenelabel eventlabel "
    "species commonname annotation tag tags sound scene target classid",
    "source": "srcfile fsid identifier sourceid sourcefile sourcerecording source recordingid "
    "recording group",
    "fold": "fold kfold",
    "part": "split subset set partition",
    "start": "begintimes begintime starts starttimes starttime startseconds start begin onset",
    "end": "endtimes endtime ends endseconds end stop offset",
    "duration": "deltatimes durations duration",
    "offset": "fileoffsets",
}
SEPARATORS = "\t,;|"
HEADER_WITHIN_ROWS = 30

Row = dict[str, str]
Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    headings: Mapping[str, str]  # of the columns that were found, simplified
    rows: Mapping[int, Row]  # by line number; a missing cell is empty
    headed: bool = True

    def error(self, line: int, problem: str) -> InvalidDataset:
        return InvalidDataset(f"{self.path}, line {line}: {problem}")


def read_table(
    path: Path,
    is_header: Callable[[set[str]], bool],
    unheaded: Callable[[list[str]], Sequence[str] | None],
) -> Table | None:
    """The table in a file, or None if it holds no table of the kind wanted.

    The header is the first row whose columns satisfy `is_header`, under any separator. Without one,
    `unheaded` may name the columns from a row's cells. Only titles above that row are passed over.
    """
    text = _text(path)
    openings = [
        (line, separator, cells)
        for separator in SEPARATORS
        for line, cells in islice(_lines(path, text, separator), HEADER_WITHIN_ROWS)
    ]
    openings.sort(key=lambda opening: opening[0])
    for line, separator, cells in openings:
        headings = [_simplify(cell) for cell in cells]
        if is_header({key for key, names in COLUMNS.items() if {*names.split()} & {*headings}}):
            body = [
                (number, row)
                for number, row in _lines(path, text, separator)
                if number > line and row != cells  # joined files repeat their header
            ]
            if extra := next((number for number, row in body if any(row[len(cells) :])), None):
                raise InvalidDataset(
                    f"{path}, line {extra}: it has more cells than the header. "
                    f"Put quotes around a cell that holds {separator!r}."
                )
            return _table(path, headings, body)
    for line, separator, cells in openings:
        if columns := unheaded(cells):
            body = [
                (number, row)
                for number, row in _lines(path, text, separator)
                if number >= line or any(row[1:])
            ]
            return replace(_table(path, list(columns), body), headed=False)
    return None


def is_empty(path: Path) -> bool:
    return not _text(path).strip()


def _text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")  # Unicode, by its mark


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


def _simplify(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _table(path: Path, headings: list[str], body: list[Line]) -> Table:
    def filled(index: int) -> bool:
        return any(_cell(cells, index) for _, cells in body)

    chosen = {}
    for key, names in COLUMNS.items():
        present = [headings.index(name) for name in names.split() if name in headings]
        if ranked := sorted(present, key=lambda index: not filled(index)):
            chosen[key] = ranked[0]
    for line, cells in body:
        if any("\n" in _cell(cells, index) for index in chosen.values()):
            raise InvalidDataset(f"{path}, line {line}: a cell runs over lines. Close its quote.")
        # Older code pages cannot be told apart, and a wrong guess would garble the labels.
        if any("\ufffd" in _cell(cells, index) for index in chosen.values()):
            raise InvalidDataset(
                f"{path}, line {line}: it is not Unicode. Save it as UTF-8 (in Excel, CSV UTF-8)."
            )
    rows = {
        line: dict.fromkeys(COLUMNS, "") | {key: _cell(cells, at) for key, at in chosen.items()}
        for line, cells in body
    }
    return Table(path, {key: headings[index] for key, index in chosen.items()}, rows)


def _cell(cells: list[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
