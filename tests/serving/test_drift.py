import numpy as np
import pytest
from prometheus_client import REGISTRY

from earmark.inference.results import NO_CLASS, FrameTable, ModelId
from earmark.serving import metrics
from earmark.serving.drift import MAX_SERIES, OTHER, drift_of


def counted(metric, name, by):
    samples = [each for each in metric.collect()[0].samples if each.labels["model"] == name]
    return {each.labels[by]: each.value for each in samples if each.value}


def frames(classes, silent=0):
    audible = np.arange(len(classes) + silent) < len(classes)
    empty = FrameTable(*[None] * len(FrameTable._fields))
    return empty._replace(audible=audible, classes=np.array([*classes, *[NO_CLASS] * silent]))


def test_frames_are_counted_by_kind_and_by_label():
    drift = drift_of(ModelId("few", 1), ("cat", "dog"))
    drift.count_frames(frames([1] * 500 + [0, NO_CLASS, NO_CLASS], silent=3))
    assert counted(metrics.FRAMES, "few", "kind") == {"labelled": 501, "unknown": 2, "silent": 3}
    assert counted(metrics.FRAME_LABELS, "few", "label") == {"cat": 1, "dog": 500}


def test_many_classes_make_few_series_and_one_that_becomes_common_gets_its_own():
    labels = tuple(map(str, range(521)))
    drift_of(ModelId("many", 1), labels).count_frames(frames([0] * 100 + list(range(521))))
    drift_of(ModelId("many", 1), labels).count_frames(frames([300] * 40))
    assert counted(metrics.FRAME_LABELS, "many", "label") == {"0": 101, "300": 40, OTHER: 520}

    total = 661
    for index in range(1, 100):  # each is common in its turn
        drift_of(ModelId("many", 1), labels).count_frames(frames([index] * (count := total // 40)))
        total += count
    series = counted(metrics.FRAME_LABELS, "many", "label")
    assert (len(series), sum(series.values())) == (MAX_SERIES + 1, total)


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
@pytest.mark.parametrize(
    ("amplitude", "offset", "band", "clipped"),
    [
        (0, 0, "-90", 0),
        (0, 0.3, "-90", 0),
        (0.01, 0, "-30", 0),
        (0.5, 0, "0", 0),
        (2, 0, "0", 0.67),
    ],
)
def test_level_and_clipping(rate, amplitude, offset, band, clipped):
    name = f"level-{rate}-{amplitude}-{offset}"
    tone = offset + amplitude * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    drift_of(ModelId(name, 1), ()).count_audio(tone.clip(-1, 1).astype(np.float32), rate)
    assert counted(metrics.LEVELS, name, "dbfs") == {band: 2}
    version = {"model": name, "version": "1"}
    seconds = REGISTRY.get_sample_value("earmark_clipped_seconds_total", version)
    assert seconds / 2 == pytest.approx(clipped, abs=0.02)
