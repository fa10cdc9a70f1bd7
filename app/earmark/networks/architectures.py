"""The one table of architecture names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from earmark.errors import InvalidInput
from earmark.model.layers import Dense, Hamming, Layer
from earmark.model.network import Network
from earmark.networks import abdoli, compact, purohit

Window = Literal["rectangular", "hamming"]


@dataclass(frozen=True)
class Architecture:
    sample_rate: int
    frame_samples: int
    body: Sequence[Layer]  # everything before the classes
    overlap: float = 0.5
    frame_seconds_range: tuple[float, float] | None = None  # where the frame is adjustable


ARCHITECTURES: dict[str, Architecture] = {
    "compact": Architecture(
        compact.SAMPLE_RATE, compact.FRAME_SAMPLES, compact.LAYERS, frame_seconds_range=(1, 10)
    ),
    **{
        name: Architecture(
            abdoli.SAMPLE_RATE, frame, body, overlap=0.5 if name == "abdoli-gammatone" else 0.75
        )
        for name, (frame, body) in abdoli.TABLE.items()
    },
    **{
        name: Architecture(
            purohit.SAMPLE_RATE, purohit.FRAME_SAMPLES, body, 0.0, frame_seconds_range=(0.5, 10)
        )
        for name, body in purohit.TABLE.items()
    },
}


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise InvalidInput(f"No architecture is named {name!r}. Use {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def network(
    name: str, classes: int, *, frame_seconds: float | None = None, window: Window = "rectangular"
) -> Network:
    chosen = architecture(name)
    frame_samples = chosen.frame_samples
    if frame_seconds is not None:
        low, high = chosen.frame_seconds_range or (frame_samples / chosen.sample_rate,) * 2
        if not low <= frame_seconds <= high:
            allowed = f"{low:g} s" if low == high else f"{low:g} to {high:g} s"
            raise InvalidInput(f"{name} takes frames of {allowed}, not {frame_seconds:g} s.")
        frame_samples = round(frame_seconds * chosen.sample_rate)
    return Network(
        architecture=name,
        sample_rate=chosen.sample_rate,
        frame_samples=frame_samples,
        layers=(*([Hamming()] if window == "hamming" else []), *chosen.body, Dense(width=classes)),
    )
