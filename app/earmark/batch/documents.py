"""One recording's classification, from the documents that describe it to a format's bytes."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TYPE_CHECKING

import orjson

from earmark.batch.sources import Source, display
from earmark.batch.workers import Chunks, Warnings
from earmark.formats.documents import Group, describe
from earmark.formats.export import Export
from earmark.formats.exports import EXPORTS, Format
from earmark.inference.options import Options

if TYPE_CHECKING:
    from earmark.classifier import Model

Groups = Generator[Group, None, None]


@dataclass(frozen=True)
class Classification:
    """What is asked of every recording."""

    format: Format
    options: Options
    absolute_names: bool  # for results that outlive the working folder

    def __call__(self, model: "Model", source: Source, warnings: Warnings) -> Chunks:
        def groups() -> Groups:
            with source.open() as file, closing(model.updates(file, options=self.options)) as items:
                for item in items:
                    yield from describe(item) or [("event", [])]  # a chance to stop

        return self.write(groups(), source, warnings)

    def write(self, groups: Groups, source: Source, warnings: Warnings) -> Chunks:
        """Every document names its file, except frames and events within one JSON response."""
        name = {"file": display(source.path if self.absolute_names else source.typed)}

        def named() -> Groups:
            for kind, documents in groups:
                if kind == "summary":
                    warnings.extend(documents[0]["warnings"])
                is_named = kind == "summary" or self.format == "ndjson"
                yield kind, [name | each for each in documents] if is_named else documents

        with closing(groups):
            yield from write(named(), EXPORTS[self.format](self.options))


def write(groups: Groups, export: Export) -> Chunks:
    with closing(export), closing(groups):
        for kind, documents in groups:
            yield export.add(kind, documents)
            if kind == "summary":
                yield from export.rest()


def read_ndjson(chunks: Iterable[bytes]) -> Groups:
    """Documents again, a few hundred at a time."""
    documents = map(orjson.loads, _lines(chunks))
    for kind, run in groupby(documents, lambda document: document.pop("type")):
        while group := list(islice(run, 256)):
            yield kind, group


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike httpx's own, these do not end at a line separator within a label."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
