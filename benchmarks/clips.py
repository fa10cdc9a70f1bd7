"""A dataset made from arrays, with no files."""

from typing import Any

import numpy as np

from earmark_trainer.data.clips import Clips


def clips_of(recordings: Any, targets: Any, multi_label: bool = False, rate: int = 8000) -> Clips:
    lengths = np.array([len(samples) for samples in recordings])
    rows: Any = np.arange(len(recordings))
    targets = np.array(targets, np.float32)
    return Clips(
        sample_rate=rate,
        labels=tuple(f"class_{index}" for index in range(targets.shape[1])),
        multi_label=multi_label,
        audio=np.rint(np.concatenate(recordings) * 32768).astype(np.int16),
        offsets=np.cumsum(lengths) - lengths,
        lengths=lengths,
        targets=targets,
        **dict.fromkeys(("sources", "digests", "folds", "parts", "files"), rows),
    )
