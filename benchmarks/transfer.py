"""New heads on YAMNet, and "none of these", measured through the serving pipeline.

    python -m benchmarks.transfer --data DATA [esc10] [five-clips] [esc50] [starter]

Each ESC-10 fold is tested by a version that was fitted and calibrated without it. The unknown
sounds are that fold's clips of ESC-50's other 40 classes.
"""

import csv
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import earmark
from benchmarks.pretrained import FOLDS, RATE, clips_of, from_yamnet, parser, print_table
from earmark import Model
from earmark.arrays import Floats
from earmark.model.archive import read_folder
from earmark.model.bundle import Bundle
from earmark.runtime.runners import load_runner
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.synthetic import featureless
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.fitting.transfer import Remembering
from earmark_trainer.train import Job, experiment, train

Figures = dict[str, float]


def esc10(data: Path) -> Iterator[Figures]:
    job, known, others = from_yamnet(data, data / "esc10"), clips_of(data / "esc10"), _others(data)
    for fold in FOLDS:
        yield _test(replace(job, test_fold=fold), known, others, fold)


def five_clips(data: Path) -> Iterator[Figures]:
    """Two draws a fold, each of five clips a class from different recordings of the other folds."""
    known, others = clips_of(data / "esc10"), _others(data)
    for draw, fold in enumerate(FOLDS * 2):
        order = np.random.default_rng(draw).permutation(np.flatnonzero(known.folds != fold))
        with tempfile.TemporaryDirectory() as name:
            for label, column in zip(known.labels, known.targets.T, strict=True):
                (folder := Path(name) / label).mkdir()
                by_source = {known.sources[row]: known.files[row] for row in order if column[row]}
                for file in list(by_source.values())[:5]:
                    (folder / file.name).symlink_to(file)
            job = replace(from_yamnet(data, Path(name)), cache=Path(name) / ".cache")
            yield _test(job, known, others, fold)


def esc50(data: Path) -> Iterator[Figures]:
    metrics = experiment(replace(from_yamnet(data, data / "esc50"), cross_validate=True))
    for fold in metrics.folds:
        yield {"Accuracy": fold.accuracy, "Known clips kept": metrics.labelled_share}


def starter(data: Path) -> Iterator[Figures]:
    """It was fitted on all of ESC-10, so its figures for known clips are its cross-validation's."""
    bundle = read_folder(Path(earmark.__file__).parent / "starter")
    accuracy, kept = (bundle.manifest.metrics[name] for name in ("accuracy", "labelled_share"))
    assert isinstance(accuracy, float) and isinstance(kept, float)
    yield {"Accuracy": accuracy, "Known clips kept": kept, **_refusals(bundle, _others(data))}


def _others(data: Path) -> Clips:
    with (data / "esc50/meta/esc50.csv").open() as file:
        names = {row["category"] for row in csv.DictReader(file) if row["esc10"].lower() == "true"}
    clips = clips_of(data / "esc50")
    return clips.subset(~np.isin(clips.labels, list(names))[clips.targets.argmax(axis=1)])


def _test(job: Job, known: Clips, others: Clips, fold: int) -> Figures:
    bundle = train(job)
    assert bundle and bundle.manifest.labels == known.labels
    known, others = known.subset(known.folds == fold), others.subset(others.folds == fold)
    answers = answer(Model(bundle, load_runner(bundle, "cpu")), known)
    return {
        "Accuracy": answers.accuracy(),
        "Known clips kept": answers.served.any(axis=1).mean(),
        **_refusals(bundle, others),
        **_long_recordings(bundle, known, others),
    }


def _refusals(bundle: Bundle, others: Clips) -> Figures:
    label = _labeller(bundle)
    sounds = {
        "Other classes refused": map(others.samples, range(len(others))),
        "Noise, hum and tones refused": featureless(RATE, 5 * RATE, 60, seed=1),
    }
    return {name: np.mean([label(x) is None for x in xs]).item() for name, xs in sounds.items()}


def _long_recordings(bundle: Bundle, known: Clips, others: Clips) -> Figures:
    """One clip of each class amid ten minutes of steady noise, or of 120 other classes' clips."""
    label, rng = _labeller(bundle), np.random.default_rng(0)
    chosen = [int(rng.choice(np.flatnonzero(column))) for column in known.targets.T]
    backgrounds = {
        "noise": featureless(RATE, 600 * RATE, 1, seed=2)[0],
        "other classes": np.concatenate([others.samples(i) for i in rng.choice(len(others), 120)]),
    }
    figures = {}
    for name, samples in backgrounds.items():
        before, after = np.split(samples, [300 * RATE])
        found = [label(np.concatenate([before, known.samples(row), after])) for row in chosen]
        figures[f"Found in 10 minutes of {name}"] = np.mean(np.array(found) == known.labels).item()
        figures[f"10 minutes of {name} refused"] = label(samples) is None
    return figures


def _labeller(bundle: Bundle) -> Callable[[Floats], str | None]:
    runner = Remembering(load_runner(bundle, "cpu"), bundle.manifest.network.frame_samples)
    return lambda samples: (
        Model(bundle, runner).classify(samples, bundle.manifest.network.sample_rate).label
    )


CASES = {"esc10": esc10, "five-clips": five_clips, "esc50": esc50, "starter": starter}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("cases", nargs="*", default=["starter"], help=", ".join(CASES))
    options = arguments.parse_args()
    for case in options.cases:
        runs = list(CASES[case](options.data))
        shares = {name: np.array([run[name] for run in runs]) * 100 for name in runs[0]}
        rows = [
            [name, f"{values.mean():.2f}", " ".join(f"{value:.1f}" for value in values)]
            for name, values in shares.items()
        ]
        print_table([case, "Mean, %", "Each run"], rows)
        print(flush=True)


if __name__ == "__main__":
    main()
