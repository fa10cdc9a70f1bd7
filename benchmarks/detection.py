"""Events found in soundscapes that are mixed from held-out clips, scored with sed_eval.

    pip install -e '.[accuracy]'
    python -m benchmarks.events --data DATA [--dataset esc10]

A soundscape is a minute of wind or crickets from ESC-50, with eight clips laid over it at random,
6 to 20 dB louder. Those for testing use only the last fold of either dataset. Two versions are
built on YAMNet from the other folds: one from the plain clips, one from annotated soundscapes.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from sed_eval.sound_event import EventBasedMetrics, SegmentBasedMetrics

from benchmarks.pretrained import RATE, clips_of, from_yamnet, parser, print_table
from earmark import Model
from earmark.arrays import Floats
from earmark.inference.results import Event
from earmark.model.bundle import Bundle
from earmark.runtime.runners import load_runner
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting.transfer import Remembering
from earmark_trainer.train import train

SECONDS, EVENTS = 60, 8
Soundscape = tuple[Floats, list[Event]]


def soundscapes(clips: Clips, ambience: Clips, count: int) -> Iterator[Soundscape]:
    rng = np.random.default_rng(0)
    for rows in np.resize(rng.permutation(len(clips)), (count, EVENTS)):
        bed = _active(ambience.samples(int(rng.integers(len(ambience)))))
        samples, events = np.resize(bed / bed.std() * np.float32(0.005), SECONDS * RATE), []
        for row in rows:
            sound = _active(clips.samples(row))
            at = int(rng.integers(len(samples) - len(sound)))
            gain = 0.005 * 10 ** (rng.uniform(6, 20) / 20) / sound.std()
            samples[at : at + len(sound)] += gain * sound
            label = clips.labels[clips.targets[row].argmax()]
            events.append(Event(at / RATE, (at + len(sound)) / RATE, label, 1))
        yield samples.clip(-1, 1), _merged(events)


def _active(samples: Floats) -> Floats:
    """From the first to the last sample within 30 dB of the peak."""
    loud = np.flatnonzero(np.abs(samples) >= 0.03 * np.abs(samples).max())
    return samples[loud[0] : loud[-1] + 1]


def _merged(events: Sequence[Event]) -> list[Event]:
    """Overlapping sounds of one class are one event."""
    merged: list[Event] = []
    for event in sorted(events, key=lambda event: (event.label, event.start)):
        if merged and merged[-1].label == event.label and event.start <= merged[-1].end:
            merged[-1] = replace(merged[-1], end=max(merged[-1].end, event.end))
        else:
            merged.append(event)
    return merged


def annotate(folder: Path, scapes: Iterator[Soundscape]) -> None:
    """Each recording with its Audacity label track."""
    for number, (samples, events) in enumerate(scapes):
        soundfile.write(folder / f"{number}.wav", samples, RATE)
        lines = [f"{event.start}\t{event.end}\t{event.label}\n" for event in events]
        (folder / f"{number}.txt").write_text("".join(lines))


def f1_scores(bundle: Bundle, scapes: Sequence[Soundscape]) -> Iterator[list[str]]:
    """With the version's own thresholds, then with 0.5 for every class."""
    labels = list(bundle.manifest.labels)
    runner = Remembering(load_runner(bundle, "cpu"), bundle.manifest.network.frame_samples)
    flat = replace(bundle, manifest=bundle.manifest.model_copy(update={"thresholds": None}))
    for name, version in (("its own", bundle), ("0.5", flat)):
        metrics = [
            SegmentBasedMetrics(labels, time_resolution=1.0),
            EventBasedMetrics(labels, t_collar=1.0),
            EventBasedMetrics(labels, t_collar=0.2),
        ]
        for samples, truth in scapes:
            found = Model(version, runner).classify(samples, RATE).events
            for metric in metrics:
                metric.evaluate(_listed(truth), _listed(found))
        overall = [metric.results_overall_metrics()["f_measure"] for metric in metrics]
        yield [name, *(f"{result['f_measure']:.1%}" for result in overall)]


def _listed(events: Sequence[Event]) -> list[dict[str, float | str]]:
    return [{"onset": e.start, "offset": e.end, "event_label": e.label} for e in events]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--dataset", default="esc10")
    options = arguments.parse_args()
    clips, esc50 = clips_of(options.data / options.dataset), clips_of(options.data / "esc50")
    ambience = esc50.subset(np.isin(esc50.labels, ["wind", "crickets"])[esc50.targets.argmax(1)])
    tested, kept = (part.folds == part.folds.max() for part in (clips, ambience))
    scapes = list(soundscapes(clips.subset(tested), ambience.subset(kept), 30))

    job = from_yamnet(options.data, options.data / options.dataset)
    versions = {"Plain clips": train(job)}
    with tempfile.TemporaryDirectory() as name:
        annotate(Path(name), soundscapes(clips.subset(~tested), ambience.subset(~kept), 40))
        annotated = replace(job, dataset=Path(name), cache=Path(name) / ".cache")
        versions["Annotated soundscapes"] = train(replace(annotated, cross_validate=True))
    print_table(
        ["Trained on", "Thresholds", "Segment F1", "Event F1, 1 s collar", "Event F1, 0.2 s"],
        [[name, *row] for name, v in versions.items() if v for row in f1_scores(v, scapes)],
    )


if __name__ == "__main__":
    main()
