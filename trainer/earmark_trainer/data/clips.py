"""A dataset as labelled clips of decoded audio, which stays on disk."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
from earmark.errors import InvalidDataset
from earmark.model.manifest import SILENT_PEAK
from earmark_trainer.data.cache import FULL_SCALE, Stored, decode
from earmark_trainer.data.cut import Cut, cut
from earmark_trainer.data.layouts.dataset import TIMES_HINT, Annotation, Dataset, Entry
from earmark_trainer.progress import Progress, quiet

NO_FOLD = -1


class Annotated(NamedTuple):
    """A whole recording that clips were cut from."""

    path: Path
    digest: int
    audio: NDArray[np.int16]
    annotations: tuple[Annotation, ...]


@dataclass(frozen=True, eq=False)
class Clips:
    sample_rate: int
    labels: tuple[str, ...]
    multi_label: bool
    audio: NDArray[np.int16]  # shared by all subsets; divide by FULL_SCALE

    # One row for each clip.
    offsets: Indices
    lengths: Indices
    targets: Floats  # [clips, classes]; all zero for background
    sources: Indices  # equal for clips of one recording, and for exact duplicates
    digests: Indices  # of the audio of the file that the clip is, or is cut from
    folds: Indices  # the dataset's own, or NO_FOLD
    parts: NDArray[np.str_]  # the dataset's own split, or ""
    files: NDArray[Any]  # paths

    skipped: dict[Path, str] = field(default_factory=dict)  # with the reason
    damaged: tuple[Path, ...] = ()  # used as far as they could be read
    annotated: tuple[Annotated, ...] = ()

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """The clips that are not background."""
        return np.asarray(self.targets.any(axis=1))

    @property
    def present(self) -> list[str]:
        """The classes that have a clip."""
        return list(compress(self.labels, self.targets.sum(axis=0)))

    def samples(self, index: int) -> Floats:
        start = self.offsets[index]
        stored = np.asarray(self.audio[start : start + self.lengths[index]])
        return np.multiply(stored, 1 / FULL_SCALE, dtype=np.float32)

    def subset(self, indices: Indices | Sequence[int] | NDArray[np.bool_]) -> Self:
        rows = ("offsets", "lengths", "targets", "sources", "digests", "folds", "parts", "files")
        kept = {name: getattr(self, name)[indices] for name in rows}
        digests = set(kept["digests"].tolist()) if self.annotated else set()
        annotated = tuple(each for each in self.annotated if each.digest in digests)
        return replace(self, **kept, annotated=annotated)

    def in_turns(self) -> Indices:
        """An order of the rows in which classes alternate, and so do each class's sources."""
        member = np.column_stack([self.targets > 0, ~self.labelled])
        rarest = (member / np.maximum(1, member.sum(axis=0))).argmax(axis=1)
        order = np.random.default_rng(0).permutation(np.argsort(self.digests, kind="stable"))
        return _alternate(rarest, _alternate(self.sources * member.shape[1] + rarest, order))

    def excerpts(self, samples: int) -> Self:
        """The same audio, with each longer clip divided into equal rows of at most this length."""
        counts = np.maximum(1, -(-self.lengths // samples))
        rows = np.repeat(np.arange(len(self)), counts)
        lengths = (self.lengths // counts)[rows]
        places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        offsets = self.offsets[rows] + places * lengths
        return replace(self.subset(rows), offsets=offsets, lengths=lengths)

    @property
    def fingerprint(self) -> str:
        """Of the audio and its labels, whatever the files' names, order or the sample rate."""
        names = np.array(self.labels, object)
        rows = sorted(
            f"{digest} {sorted(names[target > 0])}"
            for digest, target in zip(self.digests, self.targets, strict=True)
        )
        return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:32]


def load_clips(
    dataset: Dataset,
    sample_rate: int,
    cache: Path,
    *,
    frame_samples: int | None = None,
    progress: Progress = quiet,
) -> Clips:
    """Annotated recordings are cut into clips of at least `frame_samples`, by default a second."""
    name = hashlib.sha256(bytes(dataset.root)).hexdigest()[:16]
    paths = [entry.path for entry in dataset.entries]
    audio, stored, failed = decode(
        paths, sample_rate, cache / "audio" / f"{name}-{sample_rate}", progress
    )
    skipped = dataset.skipped | failed

    rows: list[tuple[Entry, Stored, Cut]] = []
    for entry in dataset.entries:
        if item := stored.get(entry.path):
            samples = np.asarray(audio[item.offset : item.offset + item.length])
            cuts = _cuts(entry, item.length, sample_rate, frame_samples or sample_rate)
            heard = [c for c in cuts if _audible(samples[c.start : c.start + c.length])]
            rows += [(entry, item, piece) for piece in heard]
            if not heard:
                skipped[entry.path] = "It holds only silence."
    if not rows:
        path, reason = next(iter((failed or skipped).items()))
        raise InvalidDataset(f"None of the {len(paths):,} files can be used. {path}: {reason}")

    entries, items, pieces = zip(*rows, strict=True)
    labels = tuple(sorted({label for piece in pieces for label in piece.labels}))
    columns = {label: column for column, label in enumerate(labels)}
    targets = np.zeros((len(rows), len(labels)), np.float32)
    for row, piece in enumerate(pieces):
        targets[row, [columns[label] for label in piece.labels]] = 1
    annotated = {
        item.digest: Annotated(
            entry.path, item.digest, audio[item.offset :][: item.length], entry.annotations
        )
        for entry, item, _ in rows
        if entry.annotations is not None
    }
    digests = [item.digest for item in items]
    damaged = sorted({entry.path for entry, item, _ in rows if not item.complete})
    return Clips(
        sample_rate,
        labels,
        multi_label=bool(annotated) or len(labels) == 1 or bool(targets.sum(1).max() > 1),
        audio=audio,
        offsets=np.array([item.offset + piece.start for _, item, piece in rows]),
        lengths=np.array([piece.length for piece in pieces]),
        targets=targets,
        sources=_join(digests, [entry.source for entry in entries]),
        digests=np.array(digests),
        folds=np.array([NO_FOLD if entry.fold is None else entry.fold for entry in entries]),
        parts=np.array([entry.part or "" for entry in entries]),
        files=np.array([entry.path for entry in entries], object),
        skipped=dict(sorted(skipped.items())),
        damaged=tuple(damaged),
        annotated=tuple(annotated.values()),
    )


def _cuts(entry: Entry, length: int, rate: int, frame_samples: int) -> list[Cut]:
    if entry.annotations is None or not length:
        return [Cut(0, length, entry.labels)]
    for start_seconds, _, label in entry.annotations:
        if start_seconds * rate > length + frame_samples:
            raise InvalidDataset(
                f"{entry.path} lasts {length / rate:.1f} s, but its annotation {label!r} starts at "
                f"{start_seconds:g} s. {TIMES_HINT}"
            )
    return cut(entry.annotations, length, rate, frame_samples)


def _audible(samples: NDArray[np.int16]) -> bool:
    """Looks no further than it must, so as not to read the whole cache at each start."""
    blocks = (samples[at : at + 4096] for at in range(0, len(samples), 4096))
    return any(np.abs(block / FULL_SCALE).max() >= SILENT_PEAK for block in blocks)


def _alternate(groups: Indices, order: Indices) -> Indices:
    """`order`, rearranged to take one from each group in turn."""
    by_group = np.argsort(groups[order], kind="stable")
    grouped = groups[order][by_group]
    ranks = np.empty(len(order), np.int64)
    ranks[by_group] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return order[np.argsort(ranks, kind="stable")]


def _join(digests: Sequence[int], names: Sequence[str | None]) -> Indices:
    """Number the groups of clips that are linked by equal audio or a named source."""
    parents: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while (parent := parents.get(key, key)) != key:
            parents[key] = key = parents.get(parent, parent)
        return key

    for digest, name in zip(digests, names, strict=True):
        if name is not None:
            parents[root(digest)] = root(name)
    # Numbered in order of their audio, so that splits do not depend on the files' names or order.
    numbers: dict[Hashable, int] = {}
    for digest in sorted(digests):
        numbers.setdefault(root(digest), len(numbers))
    return np.array([numbers[root(digest)] for digest in digests])
