"""What the peers serve: decode, resample, frame, and run the network on batches of frames.

It does less than Earmark: no events, silence, limits or damage.
"""

import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Classifier:
    """Set up by PEER_MODEL (a folder), PEER_RUNTIME and PEER_THREADS."""

    def __init__(self) -> None:
        folder = Path(os.environ["PEER_MODEL"])
        self.config = json.loads((folder / "config.json").read_text())
        runtime = os.environ["PEER_RUNTIME"]
        precision, self.batch = self.config["tuned"][runtime]
        self.network = RUNTIMES[runtime](folder, int(os.environ["PEER_THREADS"]), precision)

    def __call__(self, data: bytes) -> dict[str, Any]:
        rate, size, hop, labels = (self.config[key] for key in ("rate", "frame", "hop", "labels"))
        batch = self.batch
        samples = soxr.resample(*_decode(data), rate)
        if len(samples) < size:
            samples = np.pad(samples, (0, size - len(samples)), self.config["padding"])
        starts = [*range(0, len(samples) - size, hop), len(samples) - size]
        windows = np.lib.stride_tricks.sliding_window_view(samples, size)
        batches = (windows[starts[at : at + batch]] for at in range(0, len(starts), batch))
        frames = np.concatenate([self.network(each) for each in batches])
        mean = frames.mean(axis=0)
        return {
            "label": labels[mean.argmax()],
            "probabilities": dict(zip(labels, mean.tolist(), strict=True)),
            "frames": [
                {"start": start / rate, "probabilities": dict(zip(labels, row, strict=True))}
                for start, row in zip(starts, frames.tolist(), strict=True)
            ],
        }


def _decode(data: bytes) -> tuple[Floats, int]:
    try:
        samples, rate = soundfile.read(io.BytesIO(data), dtype="float32")
    except soundfile.LibsndfileError:
        with av.open(io.BytesIO(data), "r") as container:
            frames = [frame.to_ndarray() for frame in container.decode(audio=0)]
            samples, rate = np.concatenate(frames, axis=1).T, container.streams.audio[0].rate
    return samples if samples.ndim == 1 else samples.mean(axis=1), rate


def _onnxruntime(folder: Path, threads: int, precision: str | None) -> Callable[[Floats], Floats]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "network.onnx", options)
    return lambda frames: session.run(None, {"frames": frames})[0]


def _openvino(folder: Path, threads: int, precision: str | None) -> Callable[[Floats], Floats]:
    """With no `precision`, it picks bfloat16 on a CPU that has it."""
    import openvino

    options = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    hint = {"INFERENCE_PRECISION_HINT": precision} if precision else {}
    compiled = openvino.Core().compile_model(folder / "network.onnx", "CPU", options | hint)
    return lambda frames: compiled(frames)[0]


RUNTIMES = {"onnxruntime": _onnxruntime, "openvino": _openvino}
