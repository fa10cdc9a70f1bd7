"""Classifying many recordings: the work on each, who does it, and where the results go."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from earmark.batch.documents import Classification
from earmark.batch.results import Results, in_folder
from earmark.batch.run import Run
from earmark.batch.sources import Found
from earmark.batch.unfinished import in_cache
from earmark.batch.workers import Workers
from earmark.formats.exports import Format
from earmark.settings import Settings

SUFFIXES: dict[Format, str] = {
    "json": ".json",
    "ndjson": ".ndjson",
    "csv": ".csv",
    "raven": ".Table.1.selections.txt",
    "audacity": ".labels.txt",
}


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
        workers, model = _start_workers(found, task, where, settings, stack)
        recipe = f"{version('earmark')} {model} {task}"
        results: Results | None = None
        if output:
            results = in_folder(output, recipe, found.paths, SUFFIXES[task.format])
        elif len(found.sources) > 1:
            results = in_cache(settings.home.expanduser() / "unfinished", recipe, found.paths)
        yield stack.enter_context(closing(Run(found, workers, results)))


def _start_workers(
    found: Found, task: Classification, where: Where, settings: Settings, stack: ExitStack
) -> tuple[Workers, str]:
    """Also returns what identifies their model. Each kind imports only what it needs."""
    if where.url is not None:
        from earmark.batch.server import Server
        from earmark.client import connect, resolve

        client = stack.enter_context(connect(where.url, where.key))
        chosen = resolve(client, where.model)
        return Server(task, client, str(chosen), where.jobs), f"{chosen} {chosen.digest}"

    from earmark.batch.local import local_workers
    from earmark.inference.labels import Labeller
    from earmark.loading import find_model

    model = find_model(where.model, settings)
    Labeller(model.bundle.manifest, task.options)  # refuses an unknown label
    if where.ray is None:
        workers = local_workers(task, model, found.sources, settings.device, where.jobs)
    else:
        from earmark.batch.cluster import cluster_workers

        workers = cluster_workers(task, model, found.sources, where.ray, where.jobs)
    return stack.enter_context(workers), f"{model.id.name}:{model.id.version} {model.stamp}"
