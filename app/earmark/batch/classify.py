"""Classifying many recordings: the work on each, who does it, and where the results go."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from earmark.batch.documents import Groups, write
from earmark.batch.results import Results, in_cache, in_folder
from earmark.batch.run import Run
from earmark.batch.sources import Found, Source, display
from earmark.batch.workers import Chunks, Warnings, Workers
from earmark.formats.documents import describe
from earmark.formats.exports import EXPORTS, Format
from earmark.inference.options import Options
from earmark.settings import Settings

if TYPE_CHECKING:
    from earmark.classifier import Model

SUFFIXES: dict[Format, str] = {
    "json": ".json",
    "ndjson": ".ndjson",
    "csv": ".csv",
    "raven": ".Table.1.selections.txt",
    "audacity": ".labels.txt",
}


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


class Where(NamedTuple):
    """Which model does the work, and where: on a server, on Ray, or else on this machine."""

    model: str | None = None
    jobs: int | None = None
    url: str | None = None
    key: str | None = None
    ray: str | None = None


@contextmanager
def classify(
    found: Found, task: Classification, where: Where, output: Path | None, settings: Settings
) -> Iterator[Run]:
    """One version answers the whole run, even if its alias moves meanwhile."""
    with ExitStack() as stack:
        if where.url is None:
            workers, model = _with_model(found.sources, task, where, settings, stack)
        else:
            workers, model = _with_server(where.url, task, where, stack)
        recipe = f"{version('earmark')} {model} {task}"
        if output:
            results = in_folder(output, recipe, found.paths, SUFFIXES[task.format])
        elif len(found.sources) > 1:
            results = in_cache(settings.home.expanduser() / "unfinished", recipe, found.paths)
        else:
            results = Results()
        yield stack.enter_context(closing(Run(found, workers, results)))


# Each of these imports what the other does not need, and also returns what identifies the model.


def _with_model(
    sources: Sequence[Source],
    task: Classification,
    where: Where,
    settings: Settings,
    stack: ExitStack,
) -> tuple[Workers, str]:
    from earmark.batch.local import local_workers
    from earmark.inference.events import event_thresholds
    from earmark.loading import find_model

    model = find_model(where.model, settings)
    event_thresholds(model.bundle.manifest, task.options)  # refuses an unknown label
    if where.ray is None:
        workers = local_workers(task, model, sources, settings.device, where.jobs)
    else:
        from earmark.batch.cluster import cluster_workers

        workers = cluster_workers(task, model, sources, where.ray, where.jobs)
    return stack.enter_context(workers), f"{model.id.name}:{model.id.version} {model.stamp}"


def _with_server(
    url: str, task: Classification, where: Where, stack: ExitStack
) -> tuple[Workers, str]:
    from earmark.batch.server import JOBS, Server
    from earmark.client import connect, resolve

    client = stack.enter_context(connect(url, where.key))
    model = resolve(client, where.model)
    server = Server(client, str(model), task.options)

    def work(source: Source, warnings: Warnings) -> Chunks:
        return task.write(server.classify(source), source, warnings)

    return Workers(work, where.jobs or JOBS, server.stopped), f"{model} {model.digest}"
