"""Classifying a whole recording."""

from collections.abc import Generator

from earmark.audio.arrays import ArrayRecording
from earmark.audio.decode import Recording
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.inference.results import ModelId, Summary, Update
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Scorer


def classify(
    recording: Recording | ArrayRecording,
    model: ModelId,
    bundle: Bundle,
    scorer: Scorer,
    options: Options,
    ahead: int = 0,
) -> Generator[Update | Summary, None, None]:
    """An update for every block, even an empty one, so that a caller can stop soon."""
    started_at = recording.info.started_at
    pipeline = Pipeline(bundle, scorer, options, ahead=ahead, started_at=started_at)
    for samples, sample_rate in recording:
        yield pipeline.push(samples, sample_rate)
    yield pipeline.finish()
    yield pipeline.summary(model, recording.info)
