"""WAV, RF64 and RIFX. Read directly, because that is fast, and because their sizes often lie."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.audio.blocks import Block, block_samples, to_block
from earmark.audio.excerpt import Excerpt
from earmark.audio.readers.wav_tags import chunk_tags
from earmark.audio.refusals import unreadable
from earmark.audio.tags import Tag

Order = Literal["<", ">"]
ORDERS: dict[bytes, Order] = {b"RIFF": "<", b"RF64": "<", b"BW64": "<", b"RIFX": ">"}
INTEGER, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
SAMPLE_TYPES = {  # by encoding and bytes per sample
    (INTEGER, 1): "u1",
    (INTEGER, 2): "i2",
    (INTEGER, 3): "i4",
    (INTEGER, 4): "i4",
    (INTEGER, 8): "i8",
    (FLOAT, 4): "f4",
    (FLOAT, 8): "f8",
}
CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
MAX_CHUNKS = 10_000  # a header padded with bare zeros reads as many empty chunks
SPREAD_PLACES, SPREAD_SAMPLES = 64, 1 << 16


@dataclass
class Wav:
    file: Excerpt
    order: Order
    encoding: int = 0
    channels: int = 0
    sample_rate: int = 0
    sample_bytes: int = 0
    data_start: int = 0
    data_bytes: int = 0  # really there, whatever the header says
    understated: bool = False
    cut_off: bool = False
    other_chunks: list[tuple[bytes, int, int]] = field(default_factory=list)  # name, start, end
    next_start: int | None = None  # of another WAV file, joined on

    @property
    def is_pcm(self) -> bool:
        return (self.encoding, self.sample_bytes) in SAMPLE_TYPES

    @property
    def samples(self) -> int:
        return self.data_bytes // (self.channels * self.sample_bytes)

    def tags(self) -> Iterator[Tag]:
        for name, start, end in self.other_chunks:
            yield from chunk_tags(name, self.file.part(start, end))

    def blocks(self) -> Iterator[Block]:
        step = block_samples(self.channels)
        for start in range(0, self.samples, step):
            yield self.read(start, min(step, self.samples - start))

    def spread_samples(self) -> Floats | None:
        """Samples from all over a long file of floats, whose start may not show their scale."""
        if self.encoding != FLOAT or self.samples <= block_samples(self.channels):
            return None
        count = SPREAD_SAMPLES // SPREAD_PLACES // self.channels
        starts = np.linspace(0, self.samples - count, SPREAD_PLACES, dtype=int).tolist()
        return np.hstack([self.read(start, count).channels for start in starts])

    def read(self, start: int, count: int) -> Block:
        stride = self.channels * self.sample_bytes
        # A 24-bit sample is read as the upper bytes of 32, with a neighbour's byte masked off.
        before = self.sample_bytes == 3 and self.order == "<"
        data = self.file.read_at(self.data_start + start * stride - before, count * stride + before)
        if self.sample_bytes == 3 and not before:
            data += b"\0"
        dtype = self.order + SAMPLE_TYPES[self.encoding, self.sample_bytes]
        stored: NDArray[Any] = np.ndarray(
            (self.channels, count), dtype, data, strides=(self.sample_bytes, stride)
        )
        if self.sample_bytes != 3:
            return to_block(stored, self.sample_rate)
        floats = np.empty(stored.shape, np.float32)
        np.bitwise_and(stored, -256, out=floats, casting="unsafe")
        floats *= 2.0**-31
        return Block(floats, self.sample_rate, stored_as_floats=False)


def read_header(file: Excerpt) -> Wav | None:
    """None if this is another kind of file. One with no format or no samples' chunk is refused."""
    head = file.read_at(0, 12)
    if head[:4] not in ORDERS or head[8:] != b"WAVE":
        return None
    wav = Wav(file, ORDERS[head[:4]])
    position, long_size = 12, None
    for _ in range(MAX_CHUNKS):
        if len(header := file.read_at(position, 8)) < 8:
            break
        name, size = struct.unpack(wav.order + "4sI", header)
        start = position + 8
        if name == b"fmt " and size >= 14:
            _read_format(wav, file.read_at(start, min(size, 26)).ljust(26, b"\0"))
        elif name == b"ds64":
            long_size = int.from_bytes(file.read_at(start + 8, 8), "little")
        elif name == b"data" and not wav.data_start:
            wav.data_start = start
            _measure(wav, size if long_size is None else long_size)
            size = wav.data_bytes
        elif name in ORDERS and wav.data_start:
            wav.next_start = position
            break
        else:
            wav.other_chunks.append((name, start, start + size))
        position = _after(file, start, size)
    if not (wav.data_start and wav.channels):
        raise unreadable(file)
    return wav


def _read_format(wav: Wav, chunk: bytes) -> None:
    fields = struct.unpack(wav.order + "HHIIHH8xH", chunk)
    encoding, wav.channels, wav.sample_rate, _, stride, bits, extended = fields
    wav.encoding = extended if encoding == EXTENSIBLE else encoding
    wav.sample_bytes = -(-bits // 8)
    if wav.sample_bytes == 3 and stride == 4 * wav.channels:  # 24 bits in 32: FFmpeg finds which
        wav.encoding, wav.sample_bytes = (INTEGER if encoding == EXTENSIBLE else 0), 4


def _after(file: Excerpt, start: int, size: int) -> int:
    """Where the next chunk begins. Not every writer pads an odd chunk."""
    return start + size + (size % 2 == 1 and file.read_at(start + size, 1) == b"\0")


def _measure(wav: Wav, declared: int) -> None:
    """Finds how many bytes of samples there are."""
    present = wav.data_bytes = wav.file.size - wav.data_start
    if declared > present:
        # A writer that cannot seek declares about the most that 31, 32 or 64 bits can hold.
        wav.cut_off = not any(0 <= 2**bits - declared <= 2**16 for bits in (31, 32, 63, 64))
        return
    wrapped = declared + (present - declared) // 2**32 * 2**32
    for size in (wrapped, declared):
        if _samples_end_at(wav, _after(wav.file, wav.data_start, size)):
            wav.data_bytes = size
            break
    wav.understated = wav.data_bytes != declared


def _samples_end_at(wav: Wav, position: int) -> bool:
    """Whether a chunk, a tag or nothing follows, rather than more samples."""
    header, left = wav.file.read_at(position, 8), wav.file.size - position
    if left < 8:
        return left == 0 or position > wav.data_start
    if header.startswith(b"TAG") and left == 128:
        return True
    if header.startswith((b"LIST", b"id3 ", b"ID3\3", b"ID3\4", b"APETAGEX", *ORDERS)):
        return True
    name, size = struct.unpack(wav.order + "4sI", header)
    return bool(CHUNK_NAME.fullmatch(name)) and size <= min(left, 2**28)
