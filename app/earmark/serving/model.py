"""A version that is ready to answer."""

from earmark.inference.results import ModelId, Summary
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Runner
from earmark.serving import metrics
from earmark.serving.drift import drift_of


class LoadedModel:
    """It lives for as long as the pool or a running request refers to it."""

    def __init__(self, id: ModelId, bundle: Bundle, runner: Runner) -> None:
        self.id, self.bundle, self.runner = id, bundle, runner
        self.drift = drift_of(id, bundle.manifest.labels)
        self.audio_seconds = metrics.AUDIO.labels(*id)
        self.batch_frames = metrics.BATCH_FRAMES.labels(*id)
        self.busy_seconds = metrics.BUSY.labels(*id)
        self._results = [metrics.LABELS.labels(*id, known) for known in ("false", "true")]

    def count(self, summary: Summary) -> None:
        self._results[summary.label is not None].inc()
