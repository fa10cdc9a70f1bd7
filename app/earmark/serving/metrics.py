"""Prometheus metrics. No label takes its value from a request, so the series are bounded."""

from collections.abc import Iterable

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram, Metric
from prometheus_client.samples import Sample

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
FRAMES = Counter("earmark_frames", "Frames: labelled, unknown or silent", [*_VERSION, "kind"])
FRAME_LABELS = Counter("earmark_frame_labels", "Labelled frames", [*_VERSION, "label"])
LEVELS = Counter("earmark_level_seconds", "Audio, in bands of level", [*_VERSION, "dbfs"])
CLIPPED = Counter("earmark_clipped_seconds", "Audio at full scale", _VERSION)
SILENT_STREAMS = Gauge("earmark_silent_streams", "Open streams with no signal for a minute")
_SHADOW = [*_VERSION, "against"]
SHADOW_CLIPS = Counter("earmark_shadow_clips", "Clips offered to a shadow", [*_SHADOW, "outcome"])
SHADOW_DISAGREEMENTS = Counter(
    "earmark_shadow_disagreements", "Clips with two labels", [*_SHADOW, "label", "shadow_label"]
)
BATCH_FRAMES = Histogram(
    "earmark_batch_frames", "Frames in a batch", _VERSION, buckets=(1, 4, 16, 64, 256, 1024, 4096)
)
BUSY = Counter("earmark_inference_seconds", "Time spent in the network", _VERSION)
FAILED_BATCHES = Counter("earmark_failed_batches", "Batches that raised an error", _VERSION)
LOADS = Counter("earmark_model_loads", "Attempts to load a version", ["outcome"])
LOADS.labels("failed")  # Prometheus sees a rise only in a series that it has seen before
SLOTS = Gauge("earmark_slots", "The most uploads and streams that can be admitted", ["kind"])
IN_FLIGHT = Gauge("earmark_in_flight", "Uploads and streams admitted", ["kind"])
QUEUE_DEPTH = Gauge(
    "earmark_queue_depth", "Work that waits for a thread or for the device", ["waits_for"]
)
REGISTRY_UP = Gauge("earmark_registry_up", "Whether the registry last answered")


def own_metrics() -> list[Metric]:
    """Without the library's own, which describe one process and cannot be added up."""
    return [each for each in prometheus_client.REGISTRY.collect() if "earmark" in each.name]


def add_up(families: Iterable[Metric]) -> list[Metric]:
    """Several processes' metrics as one server's. The registry is up only if it is for all,
    and they all share the same slots."""
    totals: dict[str, Metric] = {}
    samples: dict[tuple[object, ...], Sample] = {}
    for family in families:
        totals.setdefault(family.name, Metric(family.name, family.documentation, family.type))
        join = min if family.name in ("earmark_registry_up", "earmark_slots") else sum
        for sample in family.samples:
            key = (family.name, sample.name, *sample.labels.items())
            values = [sample.value, samples[key].value] if key in samples else [sample.value]
            samples[key] = sample._replace(value=join(values))
    for (name, *_), sample in samples.items():
        totals[str(name)].samples.append(sample)
    return list(totals.values())
