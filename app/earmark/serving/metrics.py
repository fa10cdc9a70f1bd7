"""Prometheus metrics. No label takes its value from a request, so the series are bounded."""

import os
from pathlib import Path

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess

_VERSION = ["model", "version"]
_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

REQUESTS = Counter("earmark_requests", "Requests answered", ["route", "status", *_VERSION])
LATENCY = Histogram(
    "earmark_request_seconds",
    "From a request's headers to the end of its answer",
    ["route", *_VERSION],
    buckets=_SECONDS,
)
AUDIO = Counter("earmark_audio_seconds", "Audio classified", _VERSION)
LABELS = Counter("earmark_results", "Recordings, by whether they got a label", [*_VERSION, "known"])
BATCH_FRAMES = Histogram(
    "earmark_batch_frames", "Frames in a batch", _VERSION, buckets=(1, 4, 16, 64, 256, 1024, 4096)
)
BUSY = Counter("earmark_inference_seconds", "Time that workers spent on batches", _VERSION)
FAILED_BATCHES = Counter("earmark_failed_batches", "Batches that raised an error", _VERSION)
LOADS = Counter("earmark_model_loads", "Attempts to load a version", ["outcome"])
IN_FLIGHT = Gauge(
    "earmark_in_flight", "Uploads and streams admitted", ["kind"], multiprocess_mode="livesum"
)
QUEUE_DEPTH = Gauge(
    "earmark_queue_depth",
    "Work that waits for a thread or for the device",
    ["waits_for"],
    multiprocess_mode="livesum",
)
REGISTRY_UP = Gauge(
    "earmark_registry_up", "Whether the registry last answered", multiprocess_mode="livemin"
)


def exposition() -> bytes:
    """Of this process or, where several serve one port, of them all."""
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return prometheus_client.generate_latest()
    for path in Path(folder).glob("gauge_livesum_*.db"):
        process = int(path.stem.rpartition("_")[2])
        try:
            os.getpgid(process)
        except ProcessLookupError:  # or its requests would be in flight for ever
            multiprocess.mark_process_dead(process)  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return prometheus_client.generate_latest(registry)
