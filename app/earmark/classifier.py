"""The Python API's model: audio in, result objects out."""

import io
import os
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from earmark.audio.arrays import ArrayRecording
from earmark.audio.decode import Recording
from earmark.audio.limits import AudioLimits
from earmark.errors import InvalidAudio, InvalidInput
from earmark.inference.classify import classify
from earmark.inference.options import OptionArguments, Options
from earmark.inference.pipeline import EmbedOptions, Pipeline
from earmark.inference.results import Embeddings, ModelId, Result, Summary, Update
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import ParallelScorer, Runner

Audio = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | ArrayLike

UNNAMED, DEFAULT_LIMITS, DEFAULT_OPTIONS = ModelId("", 0), AudioLimits(), Options()


class Model:
    """One version, loaded on one device. Threads may share it. `earmark.load` makes one."""

    def __init__(
        self,
        bundle: Bundle,
        runner: Runner,
        id: ModelId = UNNAMED,
        limits: AudioLimits = DEFAULT_LIMITS,
    ) -> None:
        self.bundle, self.runner, self.id, self.limits = bundle, runner, id, limits
        self.name, self.version = id
        self.labels = bundle.manifest.labels
        self.sample_rate = bundle.manifest.network.sample_rate

    def __repr__(self) -> str:
        return f"<Model {self.name}:{self.version} on {self.runner.device}>"

    def classify(
        self, audio: Audio, sample_rate: int | None = None, **options: Unpack[OptionArguments]
    ) -> Result:
        """`audio` is a path, bytes, a binary file, or an array with its `sample_rate`."""
        frames, events = [], []
        for item in self.updates(audio, sample_rate, Options.parse(options)):
            if isinstance(item, Update):
                frames += item.frames
                events += item.events
        events.sort(key=lambda event: event.start)
        return Result(**vars(item), frames=frames, events=events)

    def embed(
        self, audio: Audio, sample_rate: int | None = None, *, overlap: float | None = None
    ) -> Embeddings:
        """A vector for each frame of `classify`. A silent frame's is all zeros."""
        options = EmbedOptions.parse({"overlap": overlap})
        parts = [
            (item.table.starts, item.table.ends, item.table.embeddings)
            for item in self.updates(audio, sample_rate, options)
            if isinstance(item, Update)
        ]
        return Embeddings(*map(np.concatenate, zip(*parts, strict=True)))

    def stream(self, sample_rate: int, **options: Unpack[OptionArguments]) -> "Stream":
        """For live audio: each frame is scored as soon as it is whole."""
        return Stream(self, sample_rate, Options.parse(options))

    def updates(
        self, audio: Audio, sample_rate: int | None = None, options: Options = DEFAULT_OPTIONS
    ) -> Generator[Update | Summary, None, None]:
        """What `classify` gathers, piece by piece and in bounded memory. The summary is last."""
        with ExitStack() as stack:
            recording = self._open(audio, sample_rate, stack)
            scorer = stack.enter_context(closing(ParallelScorer(self.runner)))
            yield from classify(recording, self.id, self.bundle, scorer, options, self.runner.ahead)

    def _open(
        self, audio: Audio, sample_rate: int | None, stack: ExitStack
    ) -> Recording | ArrayRecording:
        if isinstance(audio, str | os.PathLike):
            try:
                audio = stack.enter_context(Path(audio).expanduser().open("rb"))
            except OSError as error:
                raise InvalidAudio(f"{error.filename}: {error.strerror}.") from error
        elif isinstance(audio, bytes | bytearray | memoryview):
            audio = io.BytesIO(audio)
        if not hasattr(audio, "read"):
            return ArrayRecording(sample_rate, self.limits, audio)
        if sample_rate is not None:
            raise InvalidInput(
                "A file states its own sample rate. Give `sample_rate` only with an array.",
                code="invalid_parameter",
            )
        if isinstance(audio, io.TextIOBase):
            raise InvalidAudio("The file is open as text. Open it with the mode 'rb'.")
        file = cast(BinaryIO, audio)
        seekable = file if file.seekable() else io.BytesIO(file.read())
        name = getattr(file, "name", None)  # it may hold the start time
        name = name if isinstance(name, str) else None
        return stack.enter_context(Recording(seekable, self.limits, name))


class Stream:
    """`push` blocks of samples, then `finish`. It belongs to one thread at a time.

    Leaving a `with` block finishes it. `summary` then holds the result for the whole stream.
    """

    def __init__(self, model: Model, sample_rate: int, options: Options) -> None:
        self._id = model.id
        self._recording = ArrayRecording(sample_rate, model.limits)
        self._pipeline = Pipeline(model.bundle, model.runner, options, live=True)
        self.summary: Summary | None = None

    def push(self, samples: ArrayLike) -> Update:
        """The frames that these samples complete, and the events that have now ended."""
        self._check_open()
        return self._pipeline.push(self._recording.mono(samples), self._recording.sample_rate)

    def finish(self) -> Update:
        """The last frames, and the events that were still going on."""
        self._check_open()
        update = self._pipeline.finish()
        self.summary = self._pipeline.summary(self._id, self._recording.info)
        return update

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not (error or self.summary):
            self.finish()

    def _check_open(self) -> None:
        if self.summary:
            raise InvalidInput("The stream is finished. Open another with `model.stream`.")
