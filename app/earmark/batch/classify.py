"""From the command's arguments to an engine, a place for the results, and a run."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from earmark.batch.results import in_cache, in_folder
from earmark.batch.run import Run, is_fatal
from earmark.batch.sources import Failure, Source, display, find
from earmark.batch.workers import Engine, StreamingEngine, Task
from earmark.cli.classify.printing import Printer, Screen
from earmark.cli.output import note
from earmark.cores import usable_cores
from earmark.errors import EarmarkError, InvalidInput
from earmark.formats.export import Export
from earmark.formats.exports import EXPORTS, Format
from earmark.inference.events import event_thresholds
from earmark.inference.options import Options
from earmark.registry.records import Version
from earmark.settings import Settings


@dataclass(frozen=True)
class Command:
    paths: Sequence[Path]
    model: str | None
    format: Format | Literal["table"]
    options: Options
    output: Path | None
    jobs: int | None
    url: str | None
    key: str | None
    ray: str | None

    def run(self, settings: Settings) -> bool:
        """Whether every recording was classified."""
        screen, task, tally = Screen(), self._task(), ""
        with ExitStack() as stack:
            sources, failures = find(self.paths, stack)
            self._check(len(sources))
            if not sources:
                screen.list_failures(failures)
                return False
            engine, model = stack.enter_context(self._engine(settings, task, sources))
            printer = None if self.output else Printer(screen, task, self._export(task, screen))
            if printer and len(sources) == 1 and isinstance(engine, StreamingEngine):
                failures += _print_one(engine, sources[0], screen, printer)
            else:
                recipe = f"{version('earmark')} {model} {model.digest} {task}"
                if self.output:
                    place = in_folder(self.output, recipe, self.paths, task.format)
                else:
                    cache = settings.home.expanduser() / "unfinished"
                    place = in_cache(cache, recipe, self.paths, complete=lambda: not failures)
                run = Run(engine, stack.enter_context(place), screen, printer)
                run.classify(sources)
                failures += run.failures
                tally = self._tally(len(sources) - len(run.failures), run.resumed, failures)
        screen.list_failures(failures)
        if tally:
            note(tally)
        return not failures

    def _check(self, recordings: int) -> None:
        if self.url is not None and self.ray is not None:
            raise InvalidInput("Give --url or --ray, not both.")
        if self.output and self.format == "table":
            raise InvalidInput("--output takes --format json, ndjson, csv, raven or audacity.")
        if recordings > 1 and self.options.start_time:
            raise InvalidInput(
                f"--start-time is one recording's, but there are {recordings:,}. Name one file."
            )
        if recordings > 1 and self.format == "audacity" and not self.output:
            raise InvalidInput(
                "An Audacity label track is one recording's. Add --output FOLDER to get one each."
            )

    def _task(self) -> Task:
        """A table that several recordings share is put together here, from their ndjson."""
        if self.format == "json" or self.format == "ndjson":
            return Task(self.format, self.options, absolute_names=bool(self.output))
        format = self.format if self.output and self.format != "table" else "ndjson"
        options = self.options.model_copy(update={"frames": False})
        return Task(format, options, absolute_names=bool(self.output) or self.format == "raven")

    def _export(self, task: Task, screen: Screen) -> Export:
        if self.format != "table":
            return EXPORTS[self.format](task.options)
        from rich.console import Console

        from earmark.cli.classify.views import Drawn, Plain

        brief = any(path.is_dir() for path in self.paths)
        if screen.stdout.isatty():
            return Drawn(task.options, Console(file=screen.stdout, highlight=False), brief=brief)
        return Plain(task.options, brief=brief)

    @contextmanager
    def _engine(
        self, settings: Settings, task: Task, sources: Sequence[Source]
    ) -> Iterator[tuple[Engine, Version]]:
        """One version answers the whole run, even if its alias moves meanwhile."""
        if self.url is not None:
            from earmark.batch.server import server_engine

            with server_engine(task, self.url, self.key, self.model, self.jobs) as server:
                yield server, server.version
            return

        from earmark.batch.local import Portable, local_engine
        from earmark.inference.results import ModelId
        from earmark.registry.registry import Registry
        from earmark.runtime.runners import resolve_device

        with Registry.open(settings) as registry:
            chosen = registry.resolve(self.model or settings.default_model)
            bundle = registry.bundle(chosen)
        event_thresholds(bundle.manifest, task.options)  # refuses an unknown label
        model = Portable(ModelId(chosen.name, chosen.version), bundle, settings.audio_limits)
        if self.ray is not None:
            from earmark.batch.cluster import cluster_engine

            opened = cluster_engine(task, model, self.ray, self.jobs)
        else:
            device = resolve_device(settings.device)
            opened = local_engine(task, model, sources, device, self.jobs or usable_cores())
        with opened as engine:
            yield engine, chosen

    def _tally(self, classified: int, resumed: int, failures: Sequence[Failure]) -> str:
        if not (self.output or resumed or failures):
            return ""
        return (
            f"Classified {classified:,} recording{'' if classified == 1 else 's'}"
            + (f" ({resumed:,} in an earlier run)" if resumed else "")
            + (f" into {display(self.output)}." if self.output else ".")
            + (
                f" {len(failures):,} failed; the same command retries only those."
                if failures
                else ""
            )
        )


def _print_one(
    engine: StreamingEngine, source: Source, screen: Screen, printer: Printer
) -> list[Failure]:
    """There is nothing to resume, so the result goes straight out."""
    try:
        with screen.progress(None):
            warnings = printer.print(engine.groups(source))
    except (EarmarkError, OSError) as error:
        if is_fatal(error):
            raise
        return [Failure.of(source.typed, error)]
    screen.warn(source, warnings)
    return []
