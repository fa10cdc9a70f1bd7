"""AudioMoth's triggered recordings, which store a marker in place of each quiet stretch.

A marker is 256 samples of 16 bits. The first 32 are +1 or -1: the bits of a number, lowest first.
The rest are zero. The marker stands for that many times its own length.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from earmark.arrays import Floats
from earmark.audio.skips import Skip, Skips
from earmark.audio.tags import Tag
from earmark.errors import LimitExceeded

MARKER_SAMPLES, MARKER_BITS = 256, 32
ONE = 2.0**-15
# With a byte for each sample (1 for +1 or -1, and 2 for zero), a marker is literal text to find.
MARKER = b"\1" * MARKER_BITS + b"\2" * (MARKER_SAMPLES - MARKER_BITS)
TRIGGERED_NAME = re.compile(r"(?<!\d)\d{6}T(?![^\W_])", re.I)
UNTRIGGERED_NAME = re.compile(r"\d{8}_\d{6}(?!T)", re.I)  # as after AudioMoth's app expands a file
MAX_SKIPS = 250_000  # the recorder's largest file has room for 65,536
MAX_SKIPPED_DAYS = 3650
MARKERS_LOST = (
    "This is a triggered AudioMoth recording, and lossy compression has erased how much time it "
    "skipped. Its start time is not used. Classify the original WAV file for clock times."
)


def may_have_markers(tags: Sequence[Tag], name: str) -> bool:
    """Other audio is not searched: a sound that fades to digital silence can look like a marker."""
    return bool(TRIGGERED_NAME.search(name)) or any("AudioMoth" in text for _, text in tags)


def was_triggered(tags: Sequence[Tag], name: str) -> bool:
    if TRIGGERED_NAME.search(name):
        return True
    says_so = any("AudioMoth" in text and "threshold was" in text for _, text in tags)
    return says_so and not UNTRIGGERED_NAME.search(name)


class Markers:
    """Searches at every sample, since conversion moves markers off the recorder's 512-byte grid."""

    def __init__(self) -> None:
        self.skips = Skips()

    def silenced(self, blocks: Iterable[tuple[Floats, int]]) -> Iterator[tuple[Floats, int]]:
        """The same audio with silence for each marker, whose skip is noted at its end."""
        held, held_rate = np.empty(0, np.float32), 1  # a block's end, where a marker may begin
        earlier_seconds, given = 0.0, 0  # samples are counted while the rate holds
        for block, rate in blocks:
            if rate != held_rate:
                if len(held):
                    yield held, held_rate
                earlier_seconds += (given + len(held)) / held_rate
                held, held_rate, given = held[:0], rate, 0
            samples = np.concatenate([held, block])
            for end, count in _erase_markers(samples):
                if count > 1:
                    at = earlier_seconds + (given + end) / rate
                    self._note(Skip(at, (count - 1) * MARKER_SAMPLES / rate))
            ready, held = samples[: 1 - MARKER_SAMPLES], samples[1 - MARKER_SAMPLES :].copy()
            given += len(ready)
            yield ready, rate
        yield held, held_rate

    def _note(self, skip: Skip) -> None:
        self.skips = self.skips.followed_by(skip)
        if len(self.skips) > MAX_SKIPS or self.skips.total_seconds > MAX_SKIPPED_DAYS * 86400:
            raise LimitExceeded(
                f"The triggered recording skips time in more than {MAX_SKIPS:,} places, or more "
                f"than {MAX_SKIPPED_DAYS:,} days in all. No recorder does, so the file is damaged.",
                code="duration_limit",
            )


def _erase_markers(samples: Floats) -> Iterator[tuple[int, int]]:
    """Gives where each marker ended, and its number."""
    kinds = ((np.abs(samples) == ONE).view("B") + 2 * (samples == 0).view("B")).tobytes()
    end = 0
    while (start := kinds.find(MARKER, end)) >= 0:
        bits, end = samples[start : start + MARKER_BITS], start + MARKER_SAMPLES
        count = int.from_bytes(np.packbits(bits > 0, bitorder="little").tobytes(), "little")
        bits[:] = 0
        yield end, count
