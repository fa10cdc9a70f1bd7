"""How a network is trained: a typed TOML file, stored with each version."""

import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import resources
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from earmark.errors import InvalidInput
from earmark.model.layers import Frozen
from earmark.model.manifest import MAX_OVERLAP, Aggregate, AnyNetwork, Manifest
from earmark.networks.architectures import Window

SHIPPED = resources.files("earmark_trainer.fitting") / "recipes"


class Augmentation(Frozen):
    """The largest random changes to a frame. Zero turns one off."""

    stretch: float = Field(0.2, ge=0, le=1)  # up to 1 + this times faster or slower
    shift_bands: int = Field(3, ge=0, le=32)
    equalise_db: float = Field(8, ge=0, le=40)
    gain_db: float = Field(6, ge=0, le=40)
    quieter_db: float = Field(30, ge=0, le=80)
    mask: float = Field(0.15, ge=0, le=0.5)  # share of the bands, and of the steps
    low_pass: float = Field(0.55, ge=0, le=1)  # share of the frames with a poor microphone's range
    mix: float = Field(0.8, ge=0, le=1)  # share of the frames that get a second sound
    background: float = Field(0.4, ge=0, le=1)  # share of the frames that get a background
    others: float = Field(0.33, ge=0, le=2)  # frames of other sounds for each frame of the dataset


class Recipe(Frozen):
    """The defaults are Earmark's own recipe, so a file states only what it changes."""

    # How the version hears a recording. None leaves it to the architecture or the task.
    frame_seconds: float | None = Field(None, gt=0)
    window: Window = "rectangular"
    overlap: float | None = Field(None, ge=0, le=MAX_OVERLAP)
    aggregate: Aggregate | None = None
    padding: Literal["zeros", "repeat"] = "repeat"

    # What it is shown.
    validation_share: float | None = Field(None, ge=0, le=0.5)
    crops: Literal["random", "served"] = "random"
    balance: float = Field(1, ge=0, le=1)
    quiet_db: float = Field(20, ge=0, le=200)
    augment: Augmentation | None = Augmentation()

    # How it learns.
    fine_tune: bool = False
    initialisation: Literal["kaiming", "glorot"] = "kaiming"
    ignore_level: bool = True
    epochs: int = Field(200, ge=1, le=100_000)
    batch_frames: int = Field(64, ge=2, le=4096)
    loss: Literal["cross_entropy", "msle"] = "cross_entropy"
    optimiser: Literal["muon", "adamw", "adam", "adadelta"] = "muon"
    learning_rate: float = Field(5e-3, gt=0, le=10)
    weight_decay: float = Field(0.1, ge=0, le=10)
    schedule: Literal["cosine", "constant", "plateau"] = "cosine"
    plateau_epochs: int = Field(10, ge=1)
    keep: Literal["last", "best"] = "last"
    stop_after_epochs: int | None = Field(None, ge=1)  # without a new best

    # How it is calibrated.
    refused_share: float = Field(0.045, gt=0, le=0.5)  # of its own classes' clean clips, at most

    @property
    def steered(self) -> bool:
        """Whether validation scores decide anything."""
        return self.keep == "best" or self.schedule == "plateau" or bool(self.stop_after_epochs)

    def manifest(
        self, network: AnyNetwork, labels: Sequence[str], multi_label: bool, usual_overlap: float
    ) -> Manifest:
        """Of a version that is not yet calibrated."""
        return Manifest(
            network=network,
            labels=tuple(labels),
            overlap=usual_overlap if self.overlap is None else self.overlap,
            padding=self.padding,
            activation="sigmoid" if multi_label else "softmax",
            **self.model_dump(include={"aggregate"}, exclude_none=True),
        )

    @field_validator("augment", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        """TOML has no null."""
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.learning_rate * self.weight_decay >= 1:
            raise ValueError("learning_rate times weight_decay must be below 1")
        return self


def shipped_recipes() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in SHIPPED.iterdir())


def load_recipe(source: str | Path | None = None) -> Recipe:
    """Read a TOML file, or the shipped recipe of that name."""
    source = source or "default"
    name = str(source).lower().removesuffix(".toml")
    shipped = name in shipped_recipes() and not Path(source).is_file()
    file = SHIPPED / f"{name}.toml" if shipped else Path(source)
    try:
        return Recipe.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
    except OSError as error:
        raise InvalidInput(
            f"Cannot read the recipe {source}: {error.strerror}. "
            f"Give a TOML file, or one of {', '.join(shipped_recipes())}."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"The recipe {source} is not TOML in UTF-8: {error}.") from error
    except ValidationError as error:
        faults = " ".join(_describe(fault) for fault in error.errors())
        raise InvalidInput(f"The recipe {source} is not valid. {faults}") from error


def _describe(fault: ErrorDetails) -> str:
    path = [str(part) for part in fault["loc"]]
    where = ".".join(path) or "recipe"
    if fault["type"] != "extra_forbidden":
        return f"{where}: {fault['msg']}."
    fields = list((Augmentation if len(path) > 1 else Recipe).model_fields)
    close = get_close_matches(path[-1].lower(), fields, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(fields)}."
    return f"{where}: not a field. {hint}"
