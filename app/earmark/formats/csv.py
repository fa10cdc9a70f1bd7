"""Events as comma-separated values."""

import csv
import io
from collections.abc import Iterable, Sequence

from earmark.formats.documents import Document
from earmark.formats.export import Table, probability_and_clock


class Csv(Table):
    def _header(self) -> Sequence[str]:
        columns = ["start", "end", "label", "probability", "start_time", "end_time"]
        return ["file", *columns] if self._file() else columns

    def _row(self, event: Document) -> Sequence[str]:
        return *self._file(), *super()._row(event), *probability_and_clock(event)

    def _lines(self, rows: Iterable[Sequence[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()
