"""One block iterator for every format, in bounded memory."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import PureWindowsPath
from typing import BinaryIO, Self

from earmark.arrays import Floats
from earmark.audio import audiomoth, clock
from earmark.audio.blocks import Block, short_pieces
from earmark.audio.damage import Damage
from earmark.audio.downmix import downmix
from earmark.audio.excerpt import Excerpt
from earmark.audio.info import AudioInfo
from earmark.audio.levels import Levels
from earmark.audio.limits import AudioLimits
from earmark.audio.readers import flac, id3
from earmark.audio.readers.wav import Wav, read_header
from earmark.audio.refusals import unreadable
from earmark.audio.tags import MAX_TAGS, Tag
from earmark.errors import InvalidAudio


class Recording:
    """Iterates once over `(samples, sample_rate)`: finite mono blocks, the caller's to keep.

    A block is short, and may be empty. Opening raises InvalidAudio or LimitExceeded, and iterating
    may raise the latter. The file must be seekable, and is left open. Its `name` can give the start
    time, and never decides the format.
    """

    def __init__(
        self, file: BinaryIO, limits: AudioLimits | None = None, name: str | None = None
    ) -> None:
        self._limits = limits or AudioLimits()
        self._damage = Damage()
        self._levels = Levels(self._damage)
        self._markers = audiomoth.Markers()
        self._tags: list[Tag] = []
        self._lossy = False
        self._format = (0, 0)  # the first block's sample rate and channels
        self._seconds = 0.0
        self._blocks = self._mono_blocks(Excerpt(file))
        self._first = [next(self._blocks)]
        name = PureWindowsPath(name).name if name else ""  # which splits at either slash
        self._has_markers = not self._lossy and audiomoth.may_have_markers(self._tags, name)
        self._markers_lost = self._lossy and audiomoth.was_triggered(self._tags, name)
        self._started_at = None if self._markers_lost else clock.started_at(self._tags, name)
        self._time_expansion = clock.time_expansion(self._tags)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks.close()

    def __iter__(self) -> Iterator[tuple[Floats, int]]:
        blocks = chain([self._first.pop()] if self._first else [], self._blocks)
        for samples, rate in self._markers.silenced(blocks) if self._has_markers else blocks:
            for piece in short_pieces(samples, rate):
                yield piece, rate

    @property
    def info(self) -> AudioInfo:
        """The duration, completeness and warnings are final once every block has been taken.

        The skips include each one that the blocks taken so far have reached.
        """
        damage = self._damage.warnings(self._seconds)
        return AudioInfo(
            self._seconds,
            *self._format,
            complete=not damage,
            warnings=(*damage, audiomoth.MARKERS_LOST) if self._markers_lost else damage,
            started_at=self._started_at,
            skips=self._markers.skips,
            time_expansion=self._time_expansion,
        )

    def _mono_blocks(self, file: Excerpt) -> Generator[tuple[Floats, int]]:
        rate, count, earlier_seconds = 0, 0, 0.0  # samples are counted while the rate holds
        with closing(self._joined_files(file)) as blocks:
            for block in blocks:
                channels = block.channels
                if block.stored_as_floats and channels.size:
                    channels = self._levels.mend(block, self._seconds)
                if not rate:
                    self._format, self._lossy = (block.sample_rate, len(channels)), block.lossy
                if block.sample_rate != rate:
                    rate, count, earlier_seconds = block.sample_rate, 0, self._seconds
                count += channels.shape[1]
                self._seconds = earlier_seconds + count / rate
                self._limits.check_duration(self._seconds)
                yield downmix(channels), rate

    def _joined_files(self, file: Excerpt) -> Generator[Block]:
        """People join files end to end, and each part has its own header."""
        self._note_tags(id3.tags(file))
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
        self._note_tags(flac.tags(file))
        before, intact = self._seconds, flac.IntactFlac(file, self._limits)
        yield from intact.blocks()
        if intact.finished:
            return intact.next_start
        wav = read_header(file)
        if wav:
            self._open_wav(wav)
            if wav.is_pcm:
                yield from wav.blocks()
                return wav.next_start
            # FFmpeg would set aside as much memory as a damaged tag after the samples claims.
            file = file.part(0, wav.data_start + wav.data_bytes)
        # Imported late: FFmpeg is slow to load, and most WAV and FLAC files do without it.
        from earmark.audio.readers.ffmpeg.container import Container
        from earmark.audio.readers.ffmpeg.track import Track

        with closing(Container(file, ignore_length=bool(wav and wav.understated))) as container:
            self._note_tags(container.tags())
            blocks = Track(container, self._limits, self._damage, before).blocks()
            for repeated in islice(blocks, intact.blocks_given):
                # Catching up can take long, so the caller gets a chance to do other work.
                yield repeated._replace(channels=repeated.channels[:, :0])
            yield from blocks
            if self._seconds == before and container.next_start is None:
                raise unreadable(file)
            return wav.next_start if wav else container.next_start

    def _open_wav(self, wav: Wav) -> None:
        self._limits.check_format(wav.sample_rate, wav.channels)
        self._note_tags(wav.tags())
        self._damage.cut_off |= wav.cut_off
        if wav.is_pcm:
            if not wav.samples and wav.next_start is None:
                raise InvalidAudio("The WAV file has a header but no samples. Record it again.")
            self._limits.check_duration(self._seconds + wav.samples / wav.sample_rate)
            if (samples := wav.spread_samples()) is not None:
                self._levels.observe(samples)

    def _note_tags(self, tags: Iterable[Tag]) -> None:
        if not self._seconds:
            self._tags += islice(tags, MAX_TAGS - len(self._tags))
