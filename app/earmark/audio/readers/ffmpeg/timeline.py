"""Finds how much audio is missing before a packet, so that later times stay true."""

from earmark.audio.readers import id3, matroska, mp3, ogg
from earmark.audio.readers.ffmpeg.container import Container, Packet

UNCONFIRMED_GAP_SECONDS = 60  # a longer jump needs a header or lost bytes that account for it
MAX_FILL_SECONDS = 3600  # in all, plus ten times the real audio so far
SPARSE_FORMATS = ("matroska", "mov", "ogg", "flv", "asf", "mpeg", "mpegts")  # can skip time
HARMLESS_TAIL_BYTES = 2000


class Timeline:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._good_bytes = 0
        self._good_seconds = 0.0
        self.end_byte = 0  # of the last good packet
        self.seconds = 0.0  # decoded or filled

    def gap_before(self, packet: Packet, seconds: float) -> float:
        """Takes a packet that decoded to `seconds` of audio."""
        raise NotImplementedError

    def lose(self, packet: Packet) -> None:
        """Takes a packet that could not be decoded."""
        raise NotImplementedError

    def is_cut(self, sample_rate: int) -> bool:
        raise NotImplementedError

    def _advance(self, packet: Packet, gap: float, seconds: float) -> float:
        size = packet.size
        self.end_byte = (packet.pos or self.end_byte) + size
        self._good_bytes += size
        self._good_seconds += seconds
        self.seconds += gap + seconds
        return gap

    def _seconds_in_skipped_bytes(self, packet: Packet) -> float:
        skipped = (packet.pos or 0) - self.end_byte
        return max(0, skipped) * self._good_seconds / self._good_bytes if self._good_bytes else 0

    def _is_short_of_declared(self, seconds: float, sample_rate: int) -> bool:
        encoder_padding = 0 if self._container.format == "flac" else 0.05 + 2400 / sample_rate
        return seconds < (self._container.declared_seconds or 0) - encoder_padding - 1e-4


class ByTimestamps(Timeline):
    def __init__(self, container: Container) -> None:
        super().__init__(container)
        self._tick = container.tick_seconds
        # Timestamps in milliseconds usually come from a wall clock, and jitter.
        self._jitter = 0.1 if self._tick >= 0.001 else 0.03
        if container.format == "flac":
            self._jitter = 1e-4
        self._origin: float | None = None  # the timestamp of the first sample
        self._expected = 0.0  # where the next packet's timestamp should put it
        self._lost_seconds: float | None = None
        self._last: Packet | None = None

    def gap_before(self, packet: Packet, seconds: float) -> float:
        gap = self._lost_seconds or 0.0
        if (pts := packet.pts) is not None:
            if self._origin is None:
                dropped_priming = max(0, (packet.duration or 0) * self._tick - seconds)
                self._origin = pts * self._tick + min(dropped_priming, 0.2) - gap - self.seconds
                if 0.03 < pts * self._tick < UNCONFIRMED_GAP_SECONDS and self._lost_start(packet):
                    self._origin = 0
            start = pts * self._tick - self._origin
            # A clock that drifts makes no jump, and a return from a stray time leaves no lag.
            jump = start - max(self._expected, self.seconds)
            if jump > self._jitter or (self._lost_seconds is not None and jump > 0):
                gap = jump if self._is_plausible(jump, packet) else gap or self._tick
            self._expected = start + seconds
        else:
            self._expected += gap + seconds
        self._lost_seconds, self._last = None, packet
        return self._advance(packet, gap, seconds)

    def lose(self, packet: Packet) -> None:
        seconds = min(max(0, packet.duration or 0) * self._tick, 2)
        self._lost_seconds = (self._lost_seconds or 0) + seconds

    def _lost_start(self, first: Packet) -> bool:
        """A piece of a longer stream also starts late, but has nothing broken in front."""
        if self._container.format == "ogg":
            return not ogg.is_intact(self._container.file, 0, first.pos or 0)
        return self._container.format == "flac" and self._lost_seconds is not None

    def _is_plausible(self, gap: float, packet: Packet) -> bool:
        kind, declared = self._container.format, self._container.declared_seconds
        if kind not in (*SPARSE_FORMATS, "flac"):  # the rest store no timestamps
            return False
        if self.seconds + gap > MAX_FILL_SECONDS + 11 * self._good_seconds:
            return False
        if kind in SPARSE_FORMATS and declared and self.seconds < declared:
            return self.seconds + gap < declared + 1
        return gap < UNCONFIRMED_GAP_SECONDS + 2 * self._seconds_in_skipped_bytes(packet)

    def is_cut(self, sample_rate: int) -> bool:
        container, last = self._container, self._last
        if self._lost_seconds is not None or last is None:
            return True
        kind, file = container.format, container.file
        if kind == "matroska" and matroska.is_cut(file, self.end_byte):
            return True
        if kind == "ogg" and not ogg.is_intact(file, last.pos or file.size, file.size):
            return True
        reached = max(self.seconds, self._expected) + (last.duration or 0) * self._tick / 2
        return self._is_short_of_declared(reached, sample_rate)


class ByPosition(Timeline):
    """For mp3 and bare AAC, where lost bytes are taken to have had the mean bit rate."""

    def __init__(self, container: Container) -> None:
        super().__init__(container)
        self._last_start = 0
        self._lost_frame = False

    def gap_before(self, packet: Packet, seconds: float) -> float:
        start = packet.pos or 0
        gap = 0.0
        if self._lost_frame and not self._good_bytes:
            gap = (start - self._last_start) * seconds / packet.size
        elif start != self.end_byte:
            gap = self._seconds_in_skipped_bytes(packet)
        self._last_start, self._lost_frame = start, False
        return self._advance(packet, gap, seconds)

    def lose(self, packet: Packet) -> None:
        if not self._lost_frame and not self._good_bytes:
            self._last_start = packet.pos or 0
        self._lost_frame = True

    def is_cut(self, sample_rate: int) -> bool:
        container, file = self._container, self._container.file
        if container.next_start is None and not id3.ends_in_tag(file):
            has_junk = file.size - self.end_byte > HARMLESS_TAIL_BYTES
            if (self._lost_frame or has_junk) and not container.declared_seconds:
                return True
        if container.format == "mp3" and mp3.is_cut(file, self._last_start, sample_rate):
            return True
        return self._is_short_of_declared(self.seconds, sample_rate)


def starts_with_frame(packet: Packet) -> bool:
    """FFmpeg leaves junk at the front of the next frame's packet, and would skip it unnoticed."""
    return packet.size > 0 and memoryview(packet)[0] == 0xFF
