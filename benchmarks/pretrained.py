"""Shared by the benchmarks of transfer. Their data folder has `esc10/`, `esc50/` and `yamnet/`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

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


def from_yamnet(data: Path, dataset: Path) -> Job:
    return Job(dataset, _cache(), base=Base("yamnet:1", import_yamnet(yamnet_file(data))))


def clips_of(dataset: Path) -> Clips:
    return load_clips(read_dataset(dataset), RATE, _cache())


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


def _cache() -> Path:
    return Settings().home / "cache"
