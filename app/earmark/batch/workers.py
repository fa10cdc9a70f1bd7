"""What is asked of every recording in a run, and the interface of whatever does the work."""

import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import orjson

from earmark.batch.sources import Source, display
from earmark.formats.documents import Group
from earmark.formats.export import Export
from earmark.formats.exports import EXPORTS, Format
from earmark.inference.options import Options

Groups = Generator[Group, None, None]
Warnings = list[str]


def read_ndjson(lines: Iterable[str | bytes]) -> Groups:
    """Documents again, a few hundred at a time."""
    documents = (orjson.loads(line) for line in lines if line)
    for kind, run in groupby(documents, lambda document: document.pop("type")):
        while group := list(islice(run, 256)):
            yield kind, group


class Task(NamedTuple):
    format: Format
    options: Options
    absolute_names: bool  # for results that outlive the working folder

    def name(self, source: Source) -> str:
        return display(source.path if self.absolute_names else source.typed)

    def export(self) -> Export:
        return EXPORTS[self.format](self.options)


def pieces(export: Export, groups: Groups, warnings: Warnings) -> Iterator[bytes]:
    """One recording's result. Its warnings are added to `warnings`."""
    with closing(export), closing(groups):
        for kind, documents in groups:
            if kind == "summary":
                warnings += documents[0]["warnings"]
            if data := export.add(kind, documents):
                yield data
        yield from export.rest()


class Engine:
    """Classifies up to `jobs` recordings at once, each in the thread that asks for it."""

    def __init__(self, task: Task, jobs: int) -> None:
        self.task, self.jobs = task, jobs
        self._stopped = threading.Event()

    def save(self, source: Source, path: Path) -> Warnings:
        """Write a recording's result to a file."""
        raise NotImplementedError

    def stop(self) -> None:
        """Makes the calls in progress end soon."""
        self._stopped.set()

    def _check_stopped(self, wait_seconds: float = 0) -> None:
        if self._stopped.wait(wait_seconds):
            raise CancelledError


class StreamingEngine(Engine):
    """One whose results pass through this process as they are computed."""

    def groups(self, source: Source) -> Groups:
        """Every document names its file, except frames and events within one JSON response."""
        name = {"file": self.task.name(source)}
        with closing(self._groups(source)) as groups:
            for kind, documents in groups:
                named = kind == "summary" or self.task.format == "ndjson"
                yield kind, [name | each for each in documents] if named else documents

    def save(self, source: Source, path: Path) -> Warnings:
        warnings = Warnings()
        with path.open("wb") as file:
            file.writelines(pieces(self.task.export(), self.groups(source), warnings))
        return warnings

    def _groups(self, source: Source) -> Groups:
        raise NotImplementedError
