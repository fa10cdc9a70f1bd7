"""Intact FLAC through libsndfile, which is quicker than FFmpeg and decodes without the GIL."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import soundfile

from earmark.audio.blocks import Block, block_samples, to_block
from earmark.audio.excerpt import Excerpt
from earmark.audio.limits import AudioLimits
from earmark.audio.readers.wav_tags import chunk_tags
from earmark.audio.tags import MAX_TAG_BYTES, MAX_TAGS, Tag

READ_AHEAD_BYTES = 1 << 14  # at most, by libFLAC
HEADER = re.compile(rb"fLaC[\0\x80]\0\0\x22")
APPLICATION, VORBIS_COMMENT, LAST_BLOCK = 2, 4, 0x80


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile would seek after every read, which in FLAC is a search."""
        return False


class IntactFlac:
    """Gives up at anything unusual. FFmpeg then takes over, after the blocks already given."""

    def __init__(self, file: Excerpt, limits: AudioLimits) -> None:
        self._view, self._limits = file.part(0), limits
        self.blocks_given = 0
        self.finished = False
        self.next_start: int | None = None  # of another file, joined on

    def blocks(self) -> Iterator[Block]:
        if not HEADER.match(self._view.read_at(0, 8)):
            return
        with suppress(soundfile.LibsndfileError), _Forward(self._view) as flac:
            rate, left = flac.samplerate, flac.frames
            if not 0 < left <= self._limits.max_seconds * rate:
                return
            self._limits.check_format(rate, flac.channels)
            dtype = "int32" if flac.subtype == "PCM_24" else "int16"
            while left:
                stored = np.empty((min(left, block_samples(flac.channels)), flac.channels), dtype)
                left -= len(stored)
                if flac.buffer_read_into(stored, dtype) < len(stored):
                    return
                if not left and not self._ends_here():
                    return
                yield to_block(stored.T, rate)
                self.blocks_given += 1
            self.finished = True

    def _ends_here(self) -> bool:
        """False if more follows than the header declares."""
        start = max(1, self._view.tell() - READ_AHEAD_BYTES)
        if joined := HEADER.search(self._view.read_at(start, READ_AHEAD_BYTES + 8)):
            self.next_start = start + joined.start()
        return bool(joined) or self._view.tell() == self._view.size


def tags(file: Excerpt) -> Iterator[Tag]:
    """Read here because libsndfile gives only the few that it has names for."""
    if file.read_at(0, 4) != b"fLaC":
        return
    position = 4
    for _ in range(MAX_TAGS):
        if len(header := file.read_at(position, 4)) < 4:
            return
        start, position = position + 4, position + 4 + int.from_bytes(header[1:])
        block, kind = file.part(start, position), header[0] & ~LAST_BLOCK
        if kind == VORBIS_COMMENT:
            yield from _comments(block)
        elif kind == APPLICATION and block.read_at(0, 4) == b"riff":
            # A chunk of the original WAV file, from `flac --keep-foreign-metadata`.
            yield from chunk_tags(block.read_at(4, 4), block.part(12))
        if header[0] & LAST_BLOCK:
            return


def _comments(block: Excerpt) -> Iterator[Tag]:
    def number(position: int) -> int:
        return int.from_bytes(block.read_at(position, 4), "little")

    position = 8 + number(0)  # after the encoder's name and the count
    for _ in range(min(number(position - 4), MAX_TAGS)):
        size = number(position)
        comment = block.read_at(position + 4, min(size, MAX_TAG_BYTES)).decode(errors="replace")
        key, _, text = comment.partition("=")
        yield key, text
        position += 4 + size
