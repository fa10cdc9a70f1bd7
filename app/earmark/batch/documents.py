"""A classification on its way to a format: as the JSON objects that every format is made from."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice

import orjson

from earmark.batch.workers import Chunks
from earmark.formats.documents import Group
from earmark.formats.export import Export

Groups = Generator[Group, None, None]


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
