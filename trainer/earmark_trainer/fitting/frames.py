"""What a network makes of a dataset's frames, cut as serving cuts them, within a bounded size."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.audio.framing import Framer, Stretch, audible
from earmark.model.manifest import Manifest
from earmark.runtime.scoring import Runner, Scores, Span
from earmark_trainer.data.clips import Clips
from earmark_trainer.evaluation.clips import each_clip
from earmark_trainer.progress import quiet

EXCERPT_FRAMES = 32


class FrameTable(NamedTuple):
    """One row per audible frame. A clip's frames are together and in order."""

    logits: Floats
    embeddings: Floats
    clips: Indices


def served_stretches(manifest: Manifest, samples: Floats) -> list[Stretch]:
    """A recording's audible frames."""
    frame, floor = manifest.network.frame_samples, manifest.silent_peak
    framer = Framer(frame, manifest.hop_samples(), manifest.padding, EXCERPT_FRAMES)
    return [
        stretch._replace(starts=starts)
        for stretch in [*framer.push(samples), *framer.finish()]
        if len(starts := stretch.starts[audible(stretch, frame, floor)])
    ]


def served_spans(manifest: Manifest, samples: Floats) -> list[Span]:
    return [Span(each.samples, each.starts) for each in served_stretches(manifest, samples)]


def score_frames(
    manifest: Manifest,
    runner: Runner,
    clips: Clips,
    limit: int,
    change: Callable[[Floats], Floats] = np.asarray,
) -> FrameTable:
    """About `limit` frames at most. Past that, rare classes and short clips are kept first."""
    frame, hop = manifest.network.frame_samples, manifest.hop_samples()
    widths = manifest.network.classes, manifest.network.embedding_width
    nothing = Scores(*(np.empty((0, width), np.float32) for width in widths))

    def score(samples: Floats) -> Scores:
        spans = served_spans(manifest, change(samples))
        return runner.score(spans) if spans else nothing

    excerpts, owners = _excerpts(clips, frame, hop, limit)
    scores = each_clip(score, excerpts, runner, quiet)
    logits, embeddings = Scores.join([nothing, *scores])
    return FrameTable(logits, embeddings, np.repeat(owners, [len(s.logits) for s in scores]))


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
