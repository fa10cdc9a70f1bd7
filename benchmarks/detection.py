"""Events found in an hour from each of three sites, by heads on YAMNet with default options.

    pip install -e '.[accuracy]'
    python -m benchmarks.detection --data DATA [--tuning] [clips] [ambience] [annotated]

The figures are `earmark evaluate`'s. The run fails unless sed_eval gives the same sharp F1.
"""

import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from sed_eval.sound_event import EventBasedMetrics

from benchmarks.pretrained import from_yamnet, parser, print_table
from benchmarks.sites import SITES, make_site
from earmark import Model
from earmark.runtime.runners import load_runner
from earmark_trainer.data.clips import load_clips
from earmark_trainer.data.layouts.read import read_dataset
from earmark_trainer.evaluation.events import (
    COLLAR_SECONDS,
    COLLAR_SHARE,
    Tally,
    event_results,
    tally,
)
from earmark_trainer.evaluation.recordings import annotated
from earmark_trainer.train import train

TRAINED_ON = ["clips", "ambience", "annotated"]


def measure(data: Path, site: Path, trained_on: str) -> list[float]:
    datasets = [site / "clips", *([site / "annotated"] if trained_on == "annotated" else [])]
    ambience = site / "field" if trained_on == "ambience" else None
    job = replace(from_yamnet(data, *datasets), ambience=ambience, cache=site / "cache")
    began = time.perf_counter()
    trained = train(job)
    seconds = time.perf_counter() - began
    assert trained
    model = Model(trained.bundle, load_runner(trained.bundle, "cpu"))
    archive = annotated(load_clips(read_dataset(site / "archive"), model.sample_rate, job.cache))
    counted = tally(model, archive, model.labels)
    results = event_results(counted, model.labels, "recordings")
    assert abs(results.sharp_f1 - sed_eval_f1(counted, model.labels)) < 1e-9
    reported = trained.bundle.manifest.metrics["event_f1"]
    assert isinstance(reported, float)
    return [results.f1, results.sharp_f1, reported, results.missed, results.false, seconds]


def sed_eval_f1(counted: Tally, labels: tuple[str, ...]) -> float:
    metrics = EventBasedMetrics(
        list(labels), t_collar=COLLAR_SECONDS, percentage_of_length=COLLAR_SHARE
    )
    for recording in {outcome.recording for outcome in counted.outcomes}:
        outcomes = [outcome for outcome in counted.outcomes if outcome.recording == recording]
        sides = [(o.label, o.true) for o in outcomes], [(o.label, o.given) for o in outcomes]
        listed = (
            [{"event_label": label, "onset": at[0], "offset": at[1]} for label, at in side if at]
            for side in sides
        )
        metrics.evaluate(*listed)
    return float(metrics.results_overall_metrics()["f_measure"]["f_measure"])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("trained_on", nargs="*", default=TRAINED_ON)
    arguments.add_argument("--tuning", action="store_true", help="test on fold 3, not 4 and 5")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, site in SITES.items():
            make_site(Path(folder, name), site, options.data / "esc50", tuning=options.tuning)
        runs = {
            (trained_on, name): measure(options.data, Path(folder, name), trained_on)
            for trained_on, name in product(options.trained_on, SITES)
        }
    rows = []
    for trained_on in options.trained_on:
        figures = {name: runs[trained_on, name] for name in SITES}
        figures["mean"] = np.mean(list(figures.values()), axis=0).tolist()
        rows += [
            [trained_on, name, *(f"{x:.2f}" for x in row[:3]), *(f"{x:.0f}" for x in row[3:])]
            for name, row in figures.items()
        ]
    header = ["F1", "Sharp F1", "F1 that `train` reported", "Missed", "False", "Training, s"]
    print_table(["Trained on", "Site", *header], rows)


if __name__ == "__main__":
    main()
