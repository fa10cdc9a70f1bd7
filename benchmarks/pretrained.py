"""Shared by the benchmarks of transfer. Their data folder has `esc10/`, `esc50/` and `yamnet/`."""

import argparse
import csv
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from earmark.importers.yamnet import import_yamnet
from earmark.settings import Settings
from earmark_trainer.data.clips import Clips, load_clips
from earmark_trainer.data.layouts.read import read_dataset
from earmark_trainer.train import Base, Job

RATE = 16_000
FOLDS = [1, 2, 3, 4, 5]


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    data = os.environ.get("EARMARK_TEST_DATA")
    made.add_argument("--data", type=Path, default=data, required=not data)
    return made


def yamnet_file(data: Path) -> str:
    return str(next((data / "yamnet").glob("*.tflite")))


def from_yamnet(data: Path, *datasets: Path) -> Job:
    return Job(datasets, _cache(), base=Base("yamnet:1", import_yamnet(yamnet_file(data))))


def clips_of(dataset: Path) -> Clips:
    return load_clips(read_dataset(dataset), RATE, _cache())


def other_classes(data: Path, folds: Sequence[int]) -> Clips:
    """ESC-50's clips of the 40 classes that ESC-10 lacks."""
    with (data / "esc50/meta/esc50.csv").open() as file:
        names = {row["category"] for row in csv.DictReader(file) if row["esc10"].lower() == "true"}
    clips = clips_of(data / "esc50")
    is_other = ~np.isin(clips.labels, list(names))[clips.targets.argmax(axis=1)]
    return clips.subset(is_other & np.isin(clips.folds, folds))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


def _cache() -> Path:
    return Settings().home / "cache"
