"""What every format has in common. Each is written in bounded memory."""

import re
from collections.abc import Iterable, Iterator, Sequence

from earmark.formats.documents import Document, Kind
from earmark.formats.spools import CHUNK_BYTES, EventSpool
from earmark.inference.options import Options


class Export:
    """`add` a recording's documents, ending with its summary, then read the `rest`. Another
    recording may follow. A summary with a `file` names it in the output."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._events = EventSpool()
        self._summary: Document = {}

    def add(self, kind: Kind, documents: list[Document]) -> bytes:
        """Returns what can be sent at once."""
        if kind == "event":
            self._events.add(documents)
        elif kind == "summary":
            self._summary = documents[0]
        return b""

    def rest(self) -> Iterator[bytes]:
        """Chunks of about a megabyte, so a short result is a single one."""
        chunk = b""
        for piece in self._pieces():
            chunk += piece
            if len(chunk) >= CHUNK_BYTES:
                yield chunk
                chunk = b""
        self.close()
        if chunk:
            yield chunk

    def close(self) -> None:
        self._events.clear()

    def _pieces(self) -> Iterable[bytes]:
        return ()


def as_text(cell: str) -> str:
    """One line that no spreadsheet takes for a formula, or for a quoted cell that holds one."""
    cell = re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", cell)
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@", '"')) else cell


class Table(Export):
    """A row for each event, under one header however many recordings there are."""

    _begun = False

    def _header(self) -> Sequence[str]:
        return ()

    def _row(self, event: Document) -> Sequence[str]:
        return f"{event['start']:.6f}", f"{event['end']:.6f}", as_text(event["label"])

    def _lines(self, rows: Iterable[Sequence[str]]) -> str:
        return "".join("\t".join(row) + "\n" for row in rows)

    def _pieces(self) -> Iterator[bytes]:
        if not self._begun and (header := self._header()):
            yield self._lines([header]).encode()
        self._begun = True
        for events in self._events.chunks():
            yield self._lines(map(self._row, events)).encode()

    def _file(self) -> list[str]:
        return [as_text(self._summary["file"])] if "file" in self._summary else []


def probability_and_clock(event: Document) -> Sequence[str]:
    return f"{event['probability']:.6f}", event.get("start_time", ""), event.get("end_time", "")
