"""The recordings that events are counted in: annotated ones, or mixtures made of held-out clips."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.dataset import Annotation
from earmark_trainer.data.layouts.files import as_text
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.data.others import Other
from earmark_trainer.evaluation.events import Timed

EXCERPT_SECONDS = 10
MOST, MOST_FOR_EACH_CLIP = 500, 4


def annotated(clips: Clips) -> list[Timed]:
    return [
        Timed(as_text(each.path), partial(np.asarray, each.audio), each.annotations)
        for each in clips.annotated
    ]


def mixtures(clips: Clips, others: Sequence[Other], mixer: Mixer, count: int) -> list[Timed]:
    """About `count` of them, each with one labelled clip among `others`. Classes take turns."""
    labelled = clips.subset(clips.labelled).excerpts(EXCERPT_SECONDS * clips.sample_rate)
    count = min(max(count, len(clips.labels)), MOST, MOST_FOR_EACH_CLIP * len(labelled))
    made = []
    for number, row in enumerate(np.resize(labelled.in_turns(), count).tolist()):
        rng = np.random.default_rng([int(labelled.digests[row]), number])
        samples, spans = mixer.soundscape(labelled.samples(row), others, rng)
        names = [labelled.labels[column] for column in np.flatnonzero(labelled.targets[row])]
        truth = [Annotation(*span, name) for name in names for span in spans]
        made.append(Timed(f"mixture {number}", samples.view, truth, str(labelled.sources[row])))
    return made
