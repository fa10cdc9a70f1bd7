"""What a network makes of a dataset's frames, cut as serving cuts them, within a bounded size."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from earmark import Model
from earmark.arrays import Floats, Indices
from earmark.inference.options import Options
from earmark.inference.results import FrameTable, Update
from earmark_trainer.data.clips import Clips
from earmark_trainer.progress import Progress, quiet

T = TypeVar("T")

EXCERPT_FRAMES = 32


class ClipFrames(NamedTuple):
    """One row per audible frame. A clip's frames are together and in order."""

    logits: Floats
    embeddings: Floats
    clips: Indices


def each_clip(
    work: Callable[[Floats], T], clips: Clips, model: Model, progress: Progress = quiet
) -> list[T]:
    results = []
    with ThreadPoolExecutor(model.runner.workers) as pool:
        for result in pool.map(lambda index: work(clips.samples(index)), range(len(clips))):
            results.append(result)
            progress(len(results), len(clips))
    return results


def score_frames(
    model: Model,
    clips: Clips,
    limit: int,
    change: Callable[[Floats], Floats] = np.asarray,
    overlap: float | None = None,
) -> ClipFrames:
    """About `limit` frames at most. Past that, rare classes and short clips are kept first."""
    manifest, options = model.bundle.manifest, Options(frames=False, overlap=overlap)

    def score(samples: Floats) -> FrameTable:
        updates = model.updates(change(samples), clips.sample_rate, options)
        return FrameTable.join([each.table for each in updates if isinstance(each, Update)])

    frame, hop = manifest.network.frame_samples, manifest.hop_samples(overlap)
    excerpts, owners = _excerpts(clips, frame, hop, limit)
    tables = each_clip(score, excerpts, model)
    table, owners = FrameTable.join(tables), np.repeat(owners, [len(t.starts) for t in tables])
    return ClipFrames(*(rows[table.audible] for rows in (table.logits, table.embeddings, owners)))


def frame_weights(clips: Indices, targets: Floats) -> Floats:
    """They sum to 1. Classes weigh the same, and so do a class's clips, however long."""
    groups, frames = _classes(targets), np.bincount(clips, minlength=len(targets))
    shares = 1 / (frames[clips] * np.bincount(groups, frames > 0)[groups[clips]])
    return np.asarray(shares / shares.sum(), np.float32)


def _classes(targets: Floats) -> Indices:
    """Each row's rarest class. Background is one more class, the last."""
    member = np.column_stack([targets > 0, ~targets.any(axis=1)])
    return np.asarray((member / np.maximum(1, member.sum(axis=0))).argmax(axis=1))


def _in_turns(groups: Indices, order: Indices) -> Indices:
    """`order`, rearranged to take one from each group in turn."""
    by_group = np.argsort(groups[order], kind="stable")
    grouped = groups[order][by_group]
    turns = np.empty(len(order), np.int64)
    turns[by_group] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return order[np.argsort(turns, kind="stable")]


def _excerpts(clips: Clips, frame: int, hop: int, limit: int) -> tuple[Clips, Indices]:
    frames = 1 + np.maximum(0, -((frame - clips.lengths) // hop))
    counts = -(-frames // EXCERPT_FRAMES)
    owners = np.repeat(np.arange(len(clips)), counts)
    firsts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * EXCERPT_FRAMES
    sizes = np.minimum(EXCERPT_FRAMES, frames[owners] - firsts)

    order = np.random.default_rng(0).permutation(len(owners))
    order = _in_turns(_classes(clips.targets)[owners], _in_turns(owners, order))
    kept = np.sort(order[np.cumsum(sizes[order]) <= limit])
    excerpts = clips.subset(owners[kept])
    starts = np.minimum(firsts[kept] * hop, np.maximum(0, excerpts.lengths - frame))
    lengths = np.minimum(excerpts.lengths - starts, (sizes[kept] - 1) * hop + frame)
    return replace(excerpts, offsets=excerpts.offsets + starts, lengths=lengths), owners[kept]
