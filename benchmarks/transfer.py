"""Clip accuracy, and how well "none of these" works, through the serving pipeline.

    python -m benchmarks.transfer --data DATA [esc10] [five-clips] [esc50] [starter] [animals]

Each ESC-10 fold is tested by a head on YAMNet that was fitted and calibrated without it. The
unknown sounds are that fold's clips of ESC-50's other 40 classes.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import earmark
from benchmarks.pretrained import (
    FOLDS,
    RATE,
    clips_of,
    from_yamnet,
    other_classes,
    parser,
    print_table,
    yamnet_file,
)
from earmark import Model
from earmark.arrays import Floats
from earmark.importers.yamnet import import_yamnet
from earmark.runtime.runners import load_runner
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.synthetic import featureless
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.progress import Watcher
from earmark_trainer.train import Run

Figures = dict[str, float]

ANIMALS = {"cat": "Cat", "dog": "Dog", "rooster": "Chicken, rooster"}


def esc10(data: Path) -> Iterator[Figures]:
    run = Run(replace(from_yamnet(data, data / "esc10"), cross_validate=True), Watcher())
    for fold, split in zip(FOLDS, run.plan.tested, strict=True):
        yield _test(run.model(split), run.clips.subset(split.test), other_classes(data, [fold]))


def five_clips(data: Path) -> Iterator[Figures]:
    """For each fold, five clips a class from different recordings of the other folds."""
    known = clips_of(data / "esc10")
    for fold in FOLDS:
        order = np.random.default_rng(fold).permutation(np.flatnonzero(known.folds != fold))
        with tempfile.TemporaryDirectory() as name:
            for label, column in zip(known.labels, known.targets.T, strict=True):
                (folder := Path(name) / label).mkdir()
                by_source = {known.sources[row]: known.files[row] for row in order if column[row]}
                for file in list(by_source.values())[:5]:
                    (folder / file.name).symlink_to(file)
            run = Run(
                replace(from_yamnet(data, Path(name)), cache=Path(name) / ".cache"), Watcher()
            )
            model = run.model(run.plan.final)
        yield _test(model, known.subset(known.folds == fold), other_classes(data, [fold]))


def esc50(data: Path) -> Iterator[Figures]:
    run = Run(replace(from_yamnet(data, data / "esc50"), cross_validate=True), Watcher())
    for split in run.plan.tested:
        yield _known(run.model(split), run.clips.subset(split.test))


def starter(data: Path) -> Iterator[Figures]:
    """It was fitted on all of ESC-10, so its figures for known clips are its cross-validation's.
    Its recipe was chosen on folds 1 to 3 of the other classes."""
    model = earmark.load(Path(earmark.__file__).parent / "starter")
    accuracy, kept = (
        model.bundle.manifest.metrics[name] for name in ("accuracy", "labelled_share")
    )
    assert isinstance(accuracy, float) and isinstance(kept, float)
    refusals = _refusals(model, other_classes(data, [4, 5]))
    yield {"Accuracy": accuracy, "Known clips kept": kept, **refusals}


def animals(data: Path) -> Iterator[Figures]:
    """The share of ESC-50's clips that YAMNet itself labels as their animal, or a call of it."""
    bundle, clips = import_yamnet(yamnet_file(data)), clips_of(data / "esc50")
    model, shares = Model(bundle, load_runner(bundle, "cpu")), {}
    for animal, name in ANIMALS.items():
        own = _each(clips.subset(clips.targets[:, clips.labels.index(animal)] > 0))
        labels = [model.classify(samples, RATE).label or "" for samples in own]
        shares[animal] = np.mean([name in bundle.manifest.with_ancestors(x) for x in labels]).item()
    yield shares


def _test(model: Model, known: Clips, others: Clips) -> Figures:
    return _known(model, known) | _refusals(model, others)


def _known(model: Model, clips: Clips) -> Figures:
    answers = answer(model, clips)
    return {"Accuracy": answers.right.mean(), "Known clips kept": answers.served.any(axis=1).mean()}


def _refusals(model: Model, others: Clips) -> Figures:
    results = [model.classify(x, RATE, aggregate="max", frames=False) for x in _each(others)]
    steady = [model.classify(x, RATE) for x in featureless(RATE, 5 * RATE, 60, seed=1)]
    flags = {
        "Other classes refused": [result.label is None for result in results],
        "Other classes with a probability of 0.9 or more": [
            max(result.probabilities.values(), default=0) >= 0.9 for result in results
        ],
        "Hiss, hum and tones refused": [result.label is None for result in steady],
    }
    return {name: np.mean(values).item() for name, values in flags.items()}


def _each(clips: Clips) -> Iterable[Floats]:
    return map(clips.samples, range(len(clips)))


CASES = {
    "esc10": esc10,
    "five-clips": five_clips,
    "esc50": esc50,
    "starter": starter,
    "animals": animals,
}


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
