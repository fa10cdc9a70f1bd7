"""What the pipeline and its formats cost, apart from decoding, resampling and the network.

    python -m benchmarks.pipeline

The network is replaced by a table of logits, so the figures hold for any model with YAMNet's
frames and as many classes.
"""

import multiprocessing
import resource
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from earmark.audio.info import AudioInfo
from earmark.formats.exports import Format, Writer, options_for
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.inference.results import ModelId
from earmark.model.bundle import Bundle
from earmark.model.layers import Dense, GlobalPool
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.runtime.scoring import Runner, Scores, Span

RATE = 16_000
BLOCK_SECONDS = 5
QUIET = "1 hour, no events"
CASES: list[tuple[str, int, int, int, Format]] = [  # name, seconds, classes, top_k, format
    ("5 s", 5, 10, 10, "json"),
    ("5 s", 5, 521, 10, "json"),
    ("1 hour", 3600, 521, 10, "json"),
    (QUIET, 3600, 521, 10, "json"),
    ("5 minutes", 300, 521, 0, "json"),
    ("10 hours", 36_000, 521, 0, "json"),
    ("10 hours", 36_000, 521, 0, "ndjson"),
    ("10 hours", 36_000, 521, 0, "raven"),
]


class Canned(Runner):
    """About two classes a frame reach their threshold, and seldom for long: many short events."""

    def __init__(self, classes: int) -> None:
        logits = np.random.default_rng(0).standard_normal((64, classes), np.float32)
        self._logits = logits - np.float32(np.quantile(logits, 1 - 2 / classes))

    def score(self, spans: Sequence[Span]) -> Scores:
        logits = self._logits[: sum(len(span.starts) for span in spans)]
        return Scores(logits, logits[:, :1])


def measure(
    name: str, seconds: int, classes: int, top_k: int, format: Format
) -> tuple[float, int, int]:
    """CPU seconds and response bytes for one recording, and the process's peak KiB."""
    layers = (GlobalPool(), Dense(width=classes))
    network = Network(architecture="canned", sample_rate=RATE, frame_samples=15_360, layers=layers)
    labels = tuple(f"class {index}" for index in range(classes))
    bundle = Bundle(Manifest(network=network, labels=labels, activation="sigmoid"), {})
    asked = Options(top_k=top_k, threshold=("1",) if name == QUIET else ())
    scorer, options = Canned(classes), options_for(format, asked)
    block = np.random.default_rng(0).standard_normal(BLOCK_SECONDS * RATE, np.float32)
    repeats, size, began = max(1, 10_000 // seconds), 0, time.process_time()
    for _ in range(repeats):
        pipeline = Pipeline(bundle, scorer, options)
        with Writer(format, options) as writer:
            blocks = range(seconds // BLOCK_SECONDS)
            size = sum(len(writer.write(pipeline.push(block, RATE))) for _ in blocks)
            size += len(writer.write(pipeline.finish()))
            summary = pipeline.summary(ModelId("canned", 1), AudioInfo(seconds, RATE, 1))
            size += len(writer.write(summary)) + sum(map(len, writer.rest()))
    spent = (time.process_time() - began) / repeats
    return spent, size, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    print("| Recording | Classes | Listed a frame | Format | CPU | Response | Peak memory |")
    print("|---|--:|--:|---|--:|--:|--:|")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh_process:
        for name, seconds, classes, top_k, format in CASES:
            spent, size, peak = fresh_process.submit(
                measure, name, seconds, classes, top_k, format
            ).result()
            cpu = f"{spent:.1f} s" if spent >= 1 else f"{spent * 1000:.3g} ms"
            response = f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
            listed = "none" if format == "raven" else top_k or classes
            cells = name, classes, listed, format, cpu, response, f"{peak * 1024 / 1e6:.0f} MB"
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
