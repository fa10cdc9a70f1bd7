"""The sounds that set a version's 8-bit scales, and those that check them. No test clip is one."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from earmark.quantization import Sound
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.mixing import Mixer, at_any_level
from earmark_trainer.data.others import Other

OWN_SOUNDS, OTHER_SOUNDS = 200, 100
EXCERPT_FRAMES = 3


def sounds_for_scales(
    clips: Clips, others: Sequence[Other], mixer: Mixer, frame_samples: int
) -> tuple[list[Sound], list[Sound]]:
    """Each half has clips of its own, as they are and over backgrounds, and other sounds."""
    excerpts, rng = clips.excerpts(EXCERPT_FRAMES * frame_samples), np.random.default_rng(0)
    labels = np.array(clips.labels, object)

    def half(rows: list[int], others: Sequence[Other]) -> list[Sound]:
        sounds = []
        for count, row in enumerate(islice(cycle(rows), OWN_SOUNDS)):
            samples = excerpts.samples(row)
            if count % 2 or count >= len(rows):
                samples, _ = mixer.scene(samples, frame_samples, rng, varied=True, clean=False)
            sounds.append(Sound(samples, tuple(labels[excerpts.targets[row] > 0])))
        spread = others[:: len(others) // OTHER_SOUNDS or 1]
        return sounds + [Sound(at_any_level(other.samples, rng)) for other in spread]

    rows = excerpts.in_turns()[: 2 * OWN_SOUNDS].tolist()
    return half(rows[: len(rows) // 2], others[::2]), half(rows[len(rows) // 2 :], others[1::2])
