"""What every layout is read into. No audio has been opened yet."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from earmark.formats.cells import TIMES_HINT as TIMES_HINT

Part = Literal["train", "validation", "test"]


class Annotation(NamedTuple):
    start_seconds: float
    end_seconds: float
    label: str


@dataclass(frozen=True)
class Entry:
    """One audio file. With no labels it is background, apart from its annotations."""

    path: Path
    labels: tuple[str, ...] = ()
    annotations: tuple[Annotation, ...] | None = None  # given for a recording to cut into clips
    source: str | None = None  # the recording it was cut from, where the dataset says
    fold: int | None = None
    part: Part | None = None

    @property
    def classes(self) -> list[str]:
        """Its labels and its annotations', with repeats."""
        return [*self.labels, *(note.label for note in self.annotations or ())]


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: str
    entries: list[Entry]
    skipped: dict[Path, str] = field(default_factory=dict)  # with the reason
    empty: tuple[Path, ...] = ()  # class folders that hold no audio


def label_key(label: str) -> str:
    """Equal for spellings of one label: `Dog bark.`, `dog-bark` and `dog_bark`."""
    return re.sub(r"[ _-]+", " ", unicodedata.normalize("NFKC", label).casefold()).rstrip(".")


def is_background(label: str) -> bool:
    return label_key(label).strip() in {"background", "background noise"}
