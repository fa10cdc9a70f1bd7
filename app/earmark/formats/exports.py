"""The formats of a result. Each is written in bounded memory, however long the recording."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self

import orjson

from earmark.formats.documents import Describer, Document, Kind
from earmark.formats.spools import CHUNK_BYTES, ByteSpool, EventSpool
from earmark.inference.options import Options
from earmark.inference.results import Summary, Update
from earmark.model.manifest import Manifest

Format = Literal["json", "ndjson", "csv", "raven", "audacity"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "ndjson": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "raven": "text/tab-separated-values; charset=utf-8",
    "audacity": "text/plain; charset=utf-8",
}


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


class Ndjson(Export):
    def add(self, kind: Kind, documents: list[Document]) -> bytes:
        option = orjson.OPT_APPEND_NEWLINE
        return b"".join([orjson.dumps({"type": kind, **each}, option=option) for each in documents])


class Json(Export):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._frames = ByteSpool()

    def add(self, kind: Kind, documents: list[Document]) -> bytes:
        if kind == "frame":
            self._frames.add((b"," if self._frames else b"") + orjson.dumps(documents)[1:-1])
        return super().add(kind, documents)

    def close(self) -> None:
        self._frames.clear()
        super().close()

    def _pieces(self) -> Iterator[bytes]:
        head = dict(self._summary)
        warnings = head.pop("warnings")
        yield orjson.dumps(head)[:-1]
        if self._options.frames:
            yield b',"frames":['
            yield from self._frames.chunks()
            yield b"]"
        yield b',"events":['
        for index, events in enumerate(self._events.chunks()):
            yield (b"," if index else b"") + orjson.dumps(events)[1:-1]
        yield b'],"warnings":' + orjson.dumps(warnings) + b"}\n"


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


class Audacity(Table):
    """A label track has only the three columns, and no header."""


class Csv(Table):
    def _header(self) -> Sequence[str]:
        columns = ["start", "end", "label", "probability", "start_time", "end_time"]
        return ["file", *columns] if self._file() else columns

    def _row(self, event: Document) -> Sequence[str]:
        return *self._file(), *super()._row(event), *_probability_and_clock(event)

    def _lines(self, rows: Iterable[Sequence[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()


class Raven(Table):
    """A selection table. Raven lays several recordings end to end, and counts time across them."""

    _selections = 0
    _offset_seconds = 0.0

    def _header(self) -> Sequence[str]:
        return (
            *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
            *("Low Freq (Hz)", "High Freq (Hz)", "Annotation"),
            *("Probability", "Clock Start", "Clock End"),
            *(("Begin Path", "File Offset (s)") if self._file() else ()),
        )

    def _row(self, event: Document) -> Sequence[str]:
        self._selections += 1
        return (
            *(str(self._selections), "Spectrogram 1", "1"),
            *(f"{self._offset_seconds + event[edge]:.6f}" for edge in ("start", "end")),
            *("0.0", str(self._summary["audio"]["sample_rate"] / 2), as_text(event["label"])),
            *_probability_and_clock(event),
            *((*file, f"{event['start']:.6f}") if (file := self._file()) else ()),
        )

    def _pieces(self) -> Iterator[bytes]:
        yield from super()._pieces()
        self._offset_seconds += self._summary["audio"]["duration"]


def _probability_and_clock(event: Document) -> Sequence[str]:
    return f"{event['probability']:.6f}", event.get("start_time", ""), event.get("end_time", "")


EXPORTS: dict[Format, type[Export]] = {
    "json": Json,
    "ndjson": Ndjson,
    "csv": Csv,
    "raven": Raven,
    "audacity": Audacity,
}


class Writer:
    """Writes what the pipeline gives in one format. Closing it frees its temporary files."""

    def __init__(self, format: Format, manifest: Manifest, options: Options) -> None:
        if issubclass(EXPORTS[format], Table):
            options = options.model_copy(update={"frames": False})
        self._describe, self._export = Describer(manifest, options), EXPORTS[format](options)

    def write(self, item: Update | Summary) -> bytes:
        """Returns what can be sent at once: everything for ndjson, and otherwise nothing."""
        return b"".join([self._export.add(*group) for group in self._describe(item)])

    def rest(self) -> Iterator[bytes]:
        """Whatever had to wait for the summary."""
        return self._export.rest()

    def close(self) -> None:
        self._export.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
