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
        self.runtime = os.environ["PEER_RUNTIME"]
        self.network = RUNTIMES[self.runtime](folder, int(os.environ["PEER_THREADS"]))

    def __call__(self, data: bytes) -> dict[str, Any]:
        rate, size, hop, labels = (self.config[key] for key in ("rate", "frame", "hop", "labels"))
        batch = self.config["batch"][self.runtime]
        samples = soxr.resample(*_decode(data), rate)
        if len(samples) < size:
            samples = np.pad(samples, (0, size - len(samples)))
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


def _torch(folder: Path, threads: int) -> Callable[[Floats], Floats]:
    import torch

    from earmark.model.archive import read_folder
    from earmark.runtime.torch.modules import PlainNetwork

    torch.set_num_threads(threads)
    bundle = read_folder(folder / "bundle")
    plain = PlainNetwork(bundle.manifest.table, bundle.tensors).eval().requires_grad_(False)
    return lambda frames: np.asarray(plain(torch.from_numpy(frames)).softmax(1))


def _onnxruntime(folder: Path, threads: int) -> Callable[[Floats], Floats]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "network.onnx", options)
    return lambda frames: session.run(None, {"frames": frames})[0]


def _openvino(folder: Path, threads: int) -> Callable[[Floats], Floats]:
    import openvino

    # Left alone it would pick bfloat16 on some CPUs, which does not give the same probabilities.
    options = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    compiled = openvino.Core().compile_model(folder / "network.onnx", "CPU", options)
    return lambda frames: compiled(frames)[0]


RUNTIMES = {"torch": _torch, "onnxruntime": _onnxruntime, "openvino": _openvino}
