"""Finding the places in an archive that sound most like an example."""

import hashlib
import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.arrays import Floats
from earmark.audio.decode import Recording
from earmark.batch import embeddings
from earmark.batch.cutting import join
from earmark.batch.embeddings import Embedding, Header
from earmark.batch.local import local_workers
from earmark.batch.run import Run
from earmark.batch.sources import Failure, Found, Source, display
from earmark.classifier import Model
from earmark.errors import InvalidAudio, LimitExceeded
from earmark.inference.probabilities import unit
from earmark.loading import find_model
from earmark.settings import Settings

MAX_EXAMPLE_SECONDS = 300
STEP_SECONDS = 0.02
QUIET_AROUND = 0.01  # of the power of an example's loudest step
QUIET_WITHIN = 0.1  # of the power of its loudest frame
# Two peaks of similarity are two sounds if, somewhere between them, the distance from the example
# is this many times that of the lower peak.
DIP = 1.25
ROUNDING = 0.01  # added to every distance, so that the ripple of a steady sound is no dip
PAUSE_SECONDS = 1  # frames no further apart than this hear one sound, such as a run of barks
MAX_REACH_SECONDS = 4  # of a match, on each side of its best frame


class Match(NamedTuple):
    source: Source
    header: Header
    start: float
    end: float
    similarity: float


class Report(NamedTuple):
    failures: list[Failure]
    warnings: list[tuple[Path, str]]


class Search:
    """Keeps the `top` best matches, and nothing else of the recordings that it has been through."""

    def __init__(
        self, examples: Sequence[Source], reference: str | None, top: int, settings: Settings
    ) -> None:
        self._stored, self._device = find_model(reference, settings), settings.device
        model = self._stored.load(self._device)
        self._examples = np.stack([_describe(example, model) for example in examples])
        self._top, manifest = top, model.bundle.manifest
        apart = manifest.network.frame_samples + PAUSE_SECONDS * model.sample_rate
        self._pause_frames = apart // manifest.hop_samples(None) - 1
        self._best: list[tuple[float, bytes, float, Match]] = []  # a heap, with the worst first
        recipe = hashlib.sha256(f"{version('earmark')} {self._stored.stamp}".encode()).hexdigest()
        name = f"{model.name}-{model.version}-{recipe[:16]}"
        self.embedding = Embedding(settings.home.expanduser() / "embeddings" / name)

    @property
    def matches(self) -> list[Match]:
        return [entry[-1] for entry in sorted(self._best, reverse=True)]

    def through(self, found: Found, jobs: int | None, advance: Callable[[], object]) -> Report:
        new, report = [], Report([*found.failures], [])
        for source in found.sources:
            if cached := self.embedding.cached(source):
                with cached[1]:
                    self._add(source, *cached, report)
                advance()
            else:
                new.append(source)
        if not new:
            return report
        with (
            local_workers(self.embedding, self._stored, new, self._device, jobs) as workers,
            closing(Run(found._replace(sources=new), workers, None)) as run,
        ):
            for outcome in run.outcomes(advance):
                with embeddings.spooled() as file:
                    for chunk in outcome.chunks:
                        file.write(chunk)
                    if not outcome.failure:
                        file.seek(0)
                        self._add(outcome.source, embeddings.read_header(file), file, report)
        return report._replace(failures=run.failures)

    def _add(self, source: Source, header: Header, file: IO[bytes], report: Report) -> None:
        report.warnings.extend((source.typed, warning) for warning in header.warnings)
        parts = []
        for frames in embeddings.read_frames(file):
            nearest = (self._examples @ frames["vector"].astype(np.float32).T).max(axis=0)
            parts.append((frames["start"].copy(), frames["end"].copy(), nearest * frames["scale"]))
        starts, ends, similarities = map(np.concatenate, zip(*parts, strict=True))
        least = self._best[0][0] if len(self._best) == self._top else 1e-6  # silence has 0
        if similarities.max() < least:
            return
        typical = np.median(similarities)
        similarities = fill_dips(similarities.clip(max=1), self._pause_frames)
        for best, first, last in islice(sounds(similarities, least), self._top):
            similarity = similarities.item(best)
            # A match is the frames around the best that are nearer to it than to the usual one.
            inside = (similarities[first:last] >= (similarity + min(typical, similarity)) / 2) & (
                np.abs(starts[first:last] - starts[best]) <= MAX_REACH_SECONDS
            )
            outside = first + np.flatnonzero(~inside)
            start = starts.item(outside[outside < best].max(initial=first - 1) + 1)
            end = ends.item(outside[outside > best].min(initial=last) - 1)
            match = Match(source, header, start, end, similarity)
            heapq.heappush(self._best, (similarity, source.identity, -start, match))
            if len(self._best) > self._top:
                heapq.heappop(self._best)


def fill_dips(values: Floats, width: int) -> Floats:
    """Each dip of at most `width` values rises to its lower side: a morphological closing."""
    raised = sliding_window_view(np.pad(values, width, constant_values=-1), width + 1).max(axis=1)
    filled: Floats = sliding_window_view(raised, width + 1).min(axis=1)
    return filled


def sounds(similarities: Floats, least: float) -> Iterator[tuple[int, int, int]]:
    """Each sound's best frame, its first, and the one after its last. The best sound is first."""
    distances = (1 - similarities + ROUNDING).tolist()
    taken = bytearray(len(distances))
    for best in np.argsort(-similarities, kind="stable").tolist():
        if similarities[best] < least:
            return
        if taken[best]:
            continue
        first, last, limit = best, best + 1, DIP * distances[best]
        while first > 0 and not taken[first - 1] and distances[first - 1] <= limit:
            first -= 1
        while last < len(taken) and not taken[last] and distances[last] <= limit:
            last += 1
        is_new = not any(taken[max(first - 1, 0) : last + 1])
        taken[first:last] = b"\1" * (last - first)
        if is_new:
            yield best, first, last


def _describe(example: Source, model: Model) -> Floats:
    """The mean direction of the example's loud frames."""
    name = display(example.typed)
    try:
        with example.open() as file:
            limits = replace(model.limits, max_seconds=MAX_EXAMPLE_SECONDS)
            with Recording(file, limits) as recording:
                samples, rate = join(recording)
    except LimitExceeded as error:
        raise LimitExceeded(
            f"{name}: An example may last {MAX_EXAMPLE_SECONDS} s at most. Name it first, and "
            f"then the recordings to search. {error}"
        ) from error
    except InvalidAudio as error:
        raise InvalidAudio(f"{name}: {error}") from error

    samples = _without_quiet(samples, max(1, round(STEP_SECONDS * rate)))
    manifest = model.bundle.manifest
    missing = round(manifest.network.frame_samples * rate / model.sample_rate) - len(samples)
    if missing > 0 and manifest.padding == "zeros":
        samples = np.pad(samples, (missing // 2, missing - missing // 2))
    frames = model.embed(samples, rate)
    edges = np.rint(np.stack([frames.starts, frames.ends], axis=1) * rate).astype(int)
    powers = np.array([np.square(samples[first:last]).mean() for first, last in edges])
    loud = embeddings.shorten(frames.vectors[powers >= QUIET_WITHIN * powers.max()])
    if not loud.any():
        raise InvalidAudio(f"{name}: The example is silent, or too quiet for the model to hear.")
    direction: Floats = unit(loud.mean(axis=0, keepdims=True))[0]
    return direction


def _without_quiet(samples: Floats, step: int) -> Floats:
    powers = np.add.reduceat(np.square(samples), np.arange(0, len(samples), step))
    loud = np.flatnonzero(powers >= QUIET_AROUND * powers.max())
    return samples[loud[0] * step : (loud[-1] + 1) * step]
