"""Everything that one server process keeps running."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np

from earmark.cores import share_of_cores
from earmark.model.bundle import Bundle
from earmark.registry.registry import Registry
from earmark.runtime.runners import load_runner, resolve_device
from earmark.runtime.scoring import Runner, Span
from earmark.serving.admission import Slots
from earmark.serving.batcher import Batcher
from earmark.serving.model import LoadedModel
from earmark.serving.pool import Pool
from earmark.settings import Settings

GPU_THREADS = 16  # at least: each waits with one request, so they bound what a batch can join


class Service:
    def __init__(self, settings: Settings, processes: int = 1) -> None:
        self.settings, self.limits = settings, settings.audio_limits
        self.device = resolve_device(settings.device)
        self.requests = Slots(settings.max_requests, "requests")
        self.streams = Slots(settings.max_streams, "streams")
        cores = self.cores = share_of_cores(processes)
        # One over, so that a clip finds a thread while a long recording is running. Without it,
        # a fifth fewer requests are answered under overload.
        threads = cores + 1
        with ExitStack() as stack:
            self.registry = stack.enter_context(Registry.open(settings))
            pool = Pool(self.registry, self.load, settings.default_model, settings.max_models)
            self.pool = stack.enter_context(closing(pool))
            self.batcher = stack.enter_context(closing(Batcher(helpers=cores)))
            threads = threads if self.device == "cpu" else max(2 * threads, GPU_THREADS)
            self.threads = stack.enter_context(ThreadPoolExecutor(threads, "classify"))
            self.close = stack.pop_all().close

    def load(self, bundle: Bundle) -> Runner:
        runner = load_runner(bundle, self.device)
        if self.device == "cpu":
            runner.workers = self.cores
        return runner

    def try_inference(self, model: LoadedModel) -> None:
        """Scores one frame, the way that a request's frames go."""
        frame = np.zeros(model.bundle.manifest.network.frame_samples, np.float32)
        with self.batcher.scorer(model) as scorer:
            scorer.submit([Span(frame, np.zeros(1, np.int64))]).result()
