"""Monitoring sites with known events, mixed from ESC-50. The trainer's own mixer takes no part.

A site's folder holds `clips/` with eight examples of each wanted class, `field/` with an hour of
audio, `annotated/` with half of that hour and its labels, and `archive/` with another hour and its
labels. The archive is made of other source recordings than the rest.
"""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from earmark.arrays import Floats
from earmark_trainer.data.layouts.dataset import Annotation
from earmark_trainer.evaluation.events import join

RATE, STEP_SAMPLES = 16_000, 320
RECORDINGS, SECONDS = 12, 300
EXAMPLES = 8
WANTED_SHARE = 1 / 3
SNR_DB, PAUSE_SECONDS, BACKGROUND_DBFS = (0, 20), (1.5, 9), (-54, -42)


class Site(NamedTuple):
    wanted: str
    backgrounds: str
    others: str


SITES = {
    "farm": Site(
        "crow dog rooster",
        "crickets rain wind",
        "airplane cat chainsaw chirping_birds cow footsteps hen insects pig sheep thunderstorm",
    ),
    "street": Site(
        "car_horn fireworks siren",
        "engine rain wind",
        "church_bells clapping crying_baby dog footsteps hand_saw helicopter laughing train",
    ),
    "home": Site(
        "crying_baby door_wood_knock glass_breaking",
        "rain vacuum_cleaner washing_machine",
        "can_opening cat clock_alarm coughing door_wood_creaks footsteps keyboard_typing "
        "laughing snoring toilet_flush",
    ),
}


class Library:
    """The clips of some of ESC-50's folds."""

    def __init__(self, esc50: Path, folds: Sequence[int]) -> None:
        with (esc50 / "meta/esc50.csv").open() as table:
            self._rows = [row for row in csv.DictReader(table) if int(row["fold"]) in folds]
        self._audio = esc50 / "audio"

    def files(self, label: str, *, one_of_each_source: bool = False) -> list[Path]:
        key = "src_file" if one_of_each_source else "filename"
        names = {row[key]: row["filename"] for row in self._rows if row["category"] == label}
        return [self._audio / name for name in names.values()]


def make_site(folder: Path, site: Site, esc50: Path, *, tuning: bool) -> None:
    """A `tuning` site is for choosing methods, and leaves folds 4 and 5 unheard."""
    learned, tested = ((1, 2), (3,)) if tuning else ((1, 2, 3), (4, 5))
    library, rng = Library(esc50, learned), np.random.default_rng(0)
    for label in site.wanted.split():
        for number, path in enumerate(library.files(label, one_of_each_source=True)[:EXAMPLES]):
            _write(folder / "clips" / label / f"{number}.wav", _read(path))
    for number, (samples, truth) in enumerate(_hour(site, library, rng)):
        _write(folder / "field" / f"{number:02}.wav", samples)
        if number < RECORDINGS // 2:
            _write(folder / "annotated" / f"{number:02}.wav", samples, truth)
    for number, (samples, truth) in enumerate(_hour(site, Library(esc50, tested), rng)):
        _write(folder / "archive" / f"{number:02}.wav", samples, truth)


def _hour(
    site: Site, library: Library, rng: np.random.Generator
) -> Iterator[tuple[Floats, list[Annotation]]]:
    candidates = [_read(path) for name in site.backgrounds.split() for path in library.files(name)]
    steady = [clip / clip.std() for clip in candidates if _is_steady(clip)]
    for _ in range(RECORDINGS):
        samples, truth, seconds = _background(steady, rng), [], rng.uniform(*PAUSE_SECONDS)
        while seconds < SECONDS - 6:
            names = (site.wanted if rng.random() < WANTED_SHARE else site.others).split()
            files = library.files(label := names[rng.integers(len(names))])
            sound, loud_seconds = _sound(_read(files[rng.integers(len(files))]))
            start = round(seconds * RATE)
            samples[start : start + len(sound)] += sound * 10 ** (rng.uniform(*SNR_DB) / 20)
            if label in site.wanted.split():
                steps = ((seconds + at, seconds + at + STEP_SAMPLES / RATE) for at in loud_seconds)
                truth += [Annotation(*span, label) for span in join(steps)]
            seconds += len(sound) / RATE + rng.uniform(*PAUSE_SECONDS)
        yield np.clip(samples * 10 ** (rng.uniform(*BACKGROUND_DBFS) / 20), -1, 1), truth


def _is_steady(clip: Floats) -> bool:
    return bool(np.resize(clip, (10, RATE // 2)).std(axis=1).min() > clip.std() / 2)


def _background(clips: Sequence[Floats], rng: np.random.Generator) -> Floats:
    """Each clip loops for a while and fades into the next, at a steady power."""
    mixed, position = np.zeros((SECONDS + 40) * RATE, np.float32), 0
    while position < (SECONDS + 1) * RATE:
        clip = clips[int(rng.integers(len(clips)))]
        from_edge = np.minimum(np.arange(len(clip)), np.arange(len(clip))[::-1])
        faded = clip * np.sqrt(np.minimum(1, from_edge / RATE), dtype=np.float32)
        for _ in range(rng.integers(3, 7)):
            mixed[position : position + len(faded)] += faded
            position += len(faded) - RATE
    return mixed[RATE:][: SECONDS * RATE]


def _sound(clip: Floats) -> tuple[Floats, list[float]]:
    """Cut to its steps within 20 dB of the loudest, with a power of 1 there, and their times."""
    steps = clip[: len(clip) - len(clip) % STEP_SAMPLES].reshape(-1, STEP_SAMPLES)
    powers = np.square(steps).mean(axis=1)
    loud = np.flatnonzero(powers >= powers.max() / 100)
    sound = steps[loud[0] : loud[-1] + 1].ravel() / np.sqrt(powers[loud].mean())
    return sound, ((loud - loud[0]) * STEP_SAMPLES / RATE).tolist()


def _read(path: Path) -> Floats:
    samples: Floats = soundfile.read(path, dtype="float32")[0]
    return samples


def _write(path: Path, samples: Floats, truth: Sequence[Annotation] | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    if truth is not None:
        lines = (f"{start:.3f}\t{end:.3f}\t{label}\n" for start, end, label in truth)
        path.with_suffix(".txt").write_text("".join(lines))
