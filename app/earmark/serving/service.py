"""Everything that one server process keeps running."""

import logging
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress
from functools import partial

from earmark.cores import usable_cores
from earmark.errors import EarmarkError
from earmark.model.bundle import Bundle
from earmark.model.probe import probe
from earmark.registry.registry import Registry
from earmark.runtime.runners import load_runner, resolve_device
from earmark.runtime.scoring import GPU_WORKERS, Runner, Scores, Span
from earmark.serving.admission import Admission
from earmark.serving.batcher import BatchedRunner, Batcher
from earmark.serving.jobs import OPEN_RECORDINGS, Job
from earmark.serving.model import LoadedModel
from earmark.serving.pool import Pool
from earmark.serving.scheduler import Scheduler
from earmark.serving.shadows import Shadows
from earmark.serving.shared import Shared
from earmark.settings import Settings

logger = logging.getLogger(__name__)

GPU_THREADS = 16  # at least: each waits with one request, so they bound what a batch can join
FATAL_CODES = {"unknown_schema", "device_lost"}  # only another process can get past these


class Service:
    def __init__(self, settings: Settings, shared: Shared | None = None) -> None:
        self.shared = shared = shared or Shared(settings)
        self.settings, self.limits = settings, settings.audio_limits
        self.device = resolve_device(settings.device)
        self.admission = Admission(settings, shared)
        self.failure = Future[EarmarkError]()  # why the process has to stop
        on_cpu, cores = self.device == "cpu", usable_cores()
        threads = cores if on_cpu else max(2 * cores, GPU_THREADS * len(shared.workers))
        with ExitStack() as stack:
            self.scheduler = Scheduler(threads, shared)
            stack.callback(self.scheduler.close)
            # On a CPU each thread scores its own work, since a larger batch is no quicker there.
            batches = self.scheduler.threads if on_cpu else GPU_WORKERS
            self.batcher = Batcher(batches, self._stop_if_fatal)
            self.registry = stack.enter_context(Registry.open(settings))
            self.pool = Pool(
                self.registry,
                self.load,
                settings.default_model,
                settings.max_models,
                self.admission.versions_in_use,
                self._stop_if_fatal,
                shared.own,
            )
            stack.callback(self.pool.close)
            self.shadows = Shadows(self.pool, self.scheduler, shared)
            stack.callback(self.shadows.close)
            self.close = stack.pop_all().close

    def load(self, bundle: Bundle) -> Runner:
        return load_runner(bundle, self.device, self.settings.precision)

    def new_job(self, client: str, model: LoadedModel) -> Job:
        runner = BatchedRunner(self.batcher, model)
        job = Job(self.scheduler, client, runner, self.shared.share_of(OPEN_RECORDINGS))
        job.usage.least_seconds = model.runner.call_seconds
        return job

    def try_inference(self, model: LoadedModel) -> Future[Scores]:
        """Scores one frame, the way that a request's frames go."""
        samples, starts = probe(model.bundle.manifest)  # a graph need not cope with silence
        frame = samples[: model.bundle.manifest.network.frame_samples]
        score = partial(self.batcher.score, model, [Span(frame, starts[:1])])
        return self.scheduler.submit(self.scheduler.new_usage("readiness"), score, Future())

    def _stop_if_fatal(self, error: Exception) -> None:
        if isinstance(error, EarmarkError) and error.code in FATAL_CODES:
            with suppress(InvalidStateError):  # it is stopping already
                self.failure.set_result(error)
                logger.error("Stopping. %s", error)
