"""JSON, and its streaming form with an object on each line."""

from collections.abc import Iterator

import orjson

from earmark.formats.documents import Document, Kind
from earmark.formats.export import Export
from earmark.formats.spools import ByteSpool
from earmark.inference.options import Options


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
