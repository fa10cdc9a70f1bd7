"""What a team would write around transformers' pipeline."""

import io
import os
from typing import Any

import numpy as np
import soundfile
import soxr
import transformers


class PipelineClassifier:
    """The pipeline alone would hear only a recording's first frame."""

    def __init__(self) -> None:
        self._pipeline = transformers.pipeline("audio-classification", os.environ["PEER_MODEL"])
        self._frame_samples = int(os.environ["PEER_FRAME_SAMPLES"])

    def __call__(self, data: bytes) -> dict[str, Any]:
        samples, rate = soundfile.read(io.BytesIO(data), dtype="float32")
        samples = soxr.resample(samples, rate, self._pipeline.feature_extractor.sampling_rate)
        frames = np.split(samples, range(self._frame_samples, len(samples), self._frame_samples))
        return {"frames": self._pipeline(frames, top_k=10)}
