"""Cross-validated accuracy of `compact` when the test clips are quieter, narrower or shorter.

It trains the same folds as `benchmarks.accuracy compact=DATASET`, or finds them finished.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soxr

from benchmarks.pretrained import print_table
from earmark.arrays import Floats
from earmark.networks.compact import SAMPLE_RATE
from earmark.runtime.runners import resolve_device
from earmark.settings import Settings
from earmark_trainer.data.cache import FULL_SCALE
from earmark_trainer.progress import Watcher
from earmark_trainer.train import Job, Run


def quieter(samples: Floats) -> Floats:
    return np.asarray(np.rint(samples * 10**-1.5 * FULL_SCALE) / FULL_SCALE, np.float32)


def narrower(samples: Floats) -> Floats:
    return np.asarray(soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE))


def shorter(samples: Floats) -> Floats:
    length = SAMPLE_RATE // 2
    start = max(0, min(int(np.abs(samples).argmax()) - length // 4, len(samples) - length))
    return samples[start : start + length]


CHANGES: dict[str, Callable[[Floats], Floats]] = {
    "As recorded": np.asarray,
    "30 dB quieter, in 16 bits": quieter,
    "Sampled at 8 kHz": narrower,
    "Half a second around the peak": shorter,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    dataset, settings = parser.parse_args().dataset, Settings()
    cache, device = settings.home.expanduser() / "cache", resolve_device(settings.device)
    run = Run(Job([dataset], cache, cross_validate=True, device=device), Watcher())
    truth, tops, labels = [], [], []
    for split in run.plan.tested:
        model, clips = run.model(split), run.clips.subset(split.test)
        for index, target in enumerate(clips.targets):
            heard = [change(clips.samples(index)) for change in CHANGES.values()]
            results = [model.classify(samples, clips.sample_rate) for samples in heard]
            tops.append([next(iter(result.probabilities), "") for result in results])
            labels.append([result.label or "" for result in results])
            truth.append([clips.labels[target.argmax()]])
    shares = [100 * np.mean(np.array(given) == truth, axis=0) for given in (tops, labels)]
    rows = [[name, f"{a:.2f}", f"{b:.2f}"] for name, a, b in zip(CHANGES, *shares, strict=True)]
    print_table(["Test clips", "Most probable class right", "Label right"], rows)


if __name__ == "__main__":
    main()
