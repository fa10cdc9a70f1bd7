"""The table of formats, and writing a result in one of them."""

from collections.abc import Iterator
from typing import Literal, Self

from earmark.formats.audacity import Audacity
from earmark.formats.csv import Csv
from earmark.formats.documents import describe
from earmark.formats.export import Export
from earmark.formats.json import Json, Ndjson
from earmark.formats.raven import Raven
from earmark.inference.options import Options
from earmark.inference.results import Summary, Update

Format = Literal["json", "ndjson", "csv", "raven", "audacity"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "ndjson": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "raven": "text/tab-separated-values; charset=utf-8",
    "audacity": "text/plain; charset=utf-8",
}


EXPORTS: dict[Format, type[Export]] = {
    "json": Json,
    "ndjson": Ndjson,
    "csv": Csv,
    "raven": Raven,
    "audacity": Audacity,
}


def options_for(format: Format, options: Options) -> Options:
    """A table of events has no use for the listed frames, which take time to make."""
    return options if format in ("json", "ndjson") else options.model_copy(update={"frames": False})


class Writer:
    """Writes what the pipeline gives in one format. Closing it frees its temporary files."""

    def __init__(self, format: Format, options: Options) -> None:
        self._export = EXPORTS[format](options)

    def write(self, item: Update | Summary) -> bytes:
        """Returns what can be sent at once: everything for ndjson, and otherwise nothing."""
        return b"".join([self._export.add(*group) for group in describe(item)])

    def rest(self) -> Iterator[bytes]:
        """Whatever had to wait for the summary."""
        return self._export.rest()

    def close(self) -> None:
        self._export.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
