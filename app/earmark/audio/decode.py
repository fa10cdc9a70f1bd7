"""One block iterator for every format, in bounded memory."""

from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import BinaryIO, Self

from earmark.arrays import Floats
from earmark.audio import clock
from earmark.audio.blocks import Block
from earmark.audio.damage import Damage
from earmark.audio.downmix import downmix
from earmark.audio.excerpt import Excerpt
from earmark.audio.info import AudioInfo
from earmark.audio.levels import Levels
from earmark.audio.limits import AudioLimits
from earmark.audio.readers import id3
from earmark.audio.readers.ffmpeg.container import Container
from earmark.audio.readers.ffmpeg.track import Track
from earmark.audio.readers.flac import IntactFlac
from earmark.audio.readers.wav import Wav, read_header
from earmark.audio.refusals import unreadable
from earmark.errors import InvalidAudio


class Recording:
    """Iterates once over `(samples, sample_rate)`: finite mono blocks, the caller's to keep.

    Opening raises InvalidAudio or LimitExceeded, and iterating may raise the latter. The file must
    be seekable, and is left open.
    """

    def __init__(self, file: BinaryIO, limits: AudioLimits | None = None) -> None:
        self._limits = limits or AudioLimits()
        self._damage = Damage()
        self._levels = Levels(self._damage)
        self._started_at: datetime | None = None
        self._format = (0, 0)  # the first block's sample rate and channels
        self._seconds = 0.0
        self._blocks = self._mono_blocks(Excerpt(file))
        self._first = [next(self._blocks)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks.close()

    def __iter__(self) -> Iterator[tuple[Floats, int]]:
        if self._first:
            yield self._first.pop()
        yield from self._blocks

    @property
    def info(self) -> AudioInfo:
        """The duration, completeness and warnings are final once every block has been taken."""
        warnings = self._damage.warnings(self._seconds)
        return AudioInfo(self._seconds, *self._format, not warnings, warnings, self._started_at)

    def _mono_blocks(self, file: Excerpt) -> Generator[tuple[Floats, int]]:
        rate, count, earlier_seconds = 0, 0, 0.0  # samples are counted while the rate holds
        with closing(self._joined_files(file)) as blocks:
            for block in blocks:
                channels = block.channels
                if block.stored_as_floats:
                    channels = self._levels.repair(block, self._seconds)
                if not rate:
                    self._format = (block.sample_rate, len(channels))
                if block.sample_rate != rate:
                    rate, count, earlier_seconds = block.sample_rate, 0, self._seconds
                count += channels.shape[1]
                self._seconds = earlier_seconds + count / rate
                self._limits.check_duration(self._seconds)
                yield downmix(channels), rate

    def _joined_files(self, file: Excerpt) -> Generator[Block]:
        """People join files end to end, and each part has its own header."""
        file = id3.after_tags(file, 0)
        next_start = yield from self._one_file(file)
        while next_start:
            file = id3.after_tags(file, next_start)
            try:
                next_start = yield from self._one_file(file)
            except InvalidAudio:
                head = file.read_at(0, 8)
                self._damage.cut_off |= (
                    head[:4] in (b"OggS", b"RIFF", b"fLaC") or head[4:] == b"ftyp"
                )
                break
        if not self._seconds:
            raise unreadable(file)

    def _one_file(self, file: Excerpt) -> Generator[Block, None, int | None]:
        """Returns where the next file begins, if one is joined on."""
        before, flac = self._seconds, IntactFlac(file, self._limits)
        yield from flac.blocks(self._note_start)
        if flac.finished:
            return flac.next_start
        wav = read_header(file)
        if wav:
            self._open_wav(wav)
            if wav.is_pcm:
                yield from wav.blocks()
                return wav.next_start
        with closing(Container(file, ignore_length=bool(wav and wav.understated))) as container:
            self._note_start(container.tags)
            track = Track(container, self._limits, self._damage, before)
            yield from islice(track.blocks(), flac.blocks_given, None)
            if self._seconds == before and container.next_start is None:
                raise unreadable(file)
            return wav.next_start if wav else container.next_start

    def _open_wav(self, wav: Wav) -> None:
        self._limits.check_format(wav.sample_rate, wav.channels)
        self._note_start(wav.tags)
        self._damage.cut_off |= wav.cut_off
        if wav.is_pcm:
            if not wav.samples and wav.next_start is None:
                raise InvalidAudio("The WAV file has a header but no samples. Record it again.")
            self._limits.check_duration(self._seconds + wav.samples / wav.sample_rate)
            if (samples := wav.spread_samples()) is not None:
                self._levels.observe(samples)

    def _note_start(self, tags: str) -> None:
        if tags and not self._seconds:
            self._started_at = self._started_at or clock.started_at(tags)
