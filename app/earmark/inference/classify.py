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
    pipeline = Pipeline(bundle, scorer, options, ahead=ahead, info=recording.info)
    passed = 0
    for samples, sample_rate in recording:
        info = recording.info
        for skip in info.skips[passed:]:
            before = max(0, round((skip.at - pipeline.duration) * sample_rate))
            yield pipeline.push(samples[:before], sample_rate)
            yield pipeline.skip(info)
            samples = samples[before:]
        passed = len(info.skips)
        yield pipeline.push(samples, sample_rate)
    yield pipeline.finish()
    yield pipeline.summary(model, recording.info)
