"""Cross-validated accuracy of the starter's recipe on quieter, narrower or shorter test clips."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soxr
from scipy.signal import butter, sosfilt

from benchmarks.pretrained import print_table
from earmark.arrays import Floats
from earmark.networks.compact import SAMPLE_RATE
from earmark.runtime.runners import resolve_device
from earmark.settings import Settings
from earmark_trainer.data.cache import FULL_SCALE
from earmark_trainer.fitting.recipe import load_recipe
from earmark_trainer.progress import Watcher
from earmark_trainer.train import Job, Run


def quieter(samples: Floats) -> Floats:
    return np.asarray(np.rint(samples * 10**-1.5 * FULL_SCALE) / FULL_SCALE, np.float32)


def narrower(samples: Floats) -> Floats:
    return np.asarray(soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE))


def muffled(samples: Floats) -> Floats:
    return np.asarray(sosfilt(butter(2, 4000, fs=SAMPLE_RATE, output="sos"), samples), np.float32)


def by_telephone(samples: Floats) -> Floats:
    band = butter(4, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos")
    return narrower(np.asarray(sosfilt(band, samples), np.float32))


def shorter(samples: Floats) -> Floats:
    length = SAMPLE_RATE // 2
    start = max(0, min(int(np.abs(samples).argmax()) - length // 4, len(samples) - length))
    return samples[start : start + length]


CHANGES: dict[str, Callable[[Floats], Floats]] = {
    "As recorded": np.asarray,
    "30 dB quieter, in 16 bits": quieter,
    "Sampled at 8 kHz": narrower,
    "Muffled above 4 kHz": muffled,
    "Through a telephone, 300 to 3,400 Hz": by_telephone,
    "Half a second around the peak": shorter,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    dataset, settings = parser.parse_args().dataset, Settings()
    cache, device = settings.home.expanduser() / "cache", resolve_device(settings.device)
    job = Job([dataset], cache, recipe=load_recipe("starter"), cross_validate=True, device=device)
    run = Run(job, Watcher())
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
