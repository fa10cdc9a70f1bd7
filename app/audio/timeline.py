"""Finds how much audio is missing before a packet, so that later times stay true."""

from typing import Any

import av

from app.audio import layout
from app.audio.container import Container

UNCONFIRMED_GAP_SECONDS = 60  # a longer jump needs a header or lost bytes that account for it
MAX_JUNK_BYTES = 1 << 25  # FFmpeg keeps all it reads while it looks for an mp3 frame


class Timeline:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._good_bytes = 0
        self._good_seconds = 0.0
        self.end_byte = 0  # of the last good packet
        self.seconds = 0.0  # decoded or filled

    def gap_before(self, packet: "av.Packet[Any]", seconds: float) -> float:
        """Takes a packet that decoded to `seconds` of audio."""
        raise NotImplementedError

    def lose(self, packet: "av.Packet[Any]") -> None:
        """Takes a packet that could not be decoded."""
        raise NotImplementedError

    def is_cut(self, sample_rate: int) -> bool:
        raise NotImplementedError

    def _seconds_in_skipped_bytes(self, packet: "av.Packet[Any]") -> float:
        skipped = (packet.pos or 0) - self.end_byte
        return max(0, skipped) * self._good_seconds / self._good_bytes if self._good_bytes else 0

    def _is_short_of_declared(self, seconds: float, sample_rate: int) -> bool:
        encoder_padding = 0.05 + 2400 / sample_rate
        return seconds < (self._container.declared_seconds or 0) - encoder_padding


class ByTimestamps(Timeline):
    def __init__(self, container: Container) -> None:
        super().__init__(container)
        self._tick = container.tick_seconds
        # Timestamps in milliseconds usually come from a wall clock, and jitter.
        self._jitter = 0.1 if self._tick >= 0.001 else 0.03
        self._origin: float | None = None  # the timestamp of the first sample
        self._expected = 0.0  # where the next packet's timestamp should put it
        self._lost_seconds: float | None = None
        self._last: av.Packet[Any] | None = None

    def gap_before(self, packet: "av.Packet[Any]", seconds: float) -> float:
        gap = self._lost_seconds or 0.0
        if (pts := packet.pts) is not None:
            if self._origin is None or not self._good_seconds:  # priming may be dropped in part
                self._origin = (pts + (packet.duration or 0)) * self._tick - seconds - gap
                if not packet.duration:
                    self._origin += seconds
                start = self.seconds + gap
            else:
                start = pts * self._tick - self._origin
                # A clock that drifts makes no jump, and a return from a stray time leaves no lag.
                jump = min(start - self._expected, start - self.seconds)
                if jump > self._jitter or (self._lost_seconds is not None and jump > 0):
                    gap = jump if self._is_believable(jump, packet) else gap or 1e-9
            self._expected = start + seconds
        else:
            self._expected += gap + seconds
        size = packet.size
        self.end_byte = (packet.pos or self.end_byte) + size
        self._good_bytes += size
        self._good_seconds += seconds
        self.seconds += gap + seconds
        self._lost_seconds, self._last = None, packet
        return gap

    def lose(self, packet: "av.Packet[Any]") -> None:
        seconds = min(max(0, packet.duration or 0) * self._tick, 2)
        self._lost_seconds = (self._lost_seconds or 0) + seconds

    def _is_believable(self, gap: float, packet: "av.Packet[Any]") -> bool:
        if (declared := self._container.declared_seconds) and self.seconds < declared:
            return self.seconds + gap < declared + 1
        return gap < UNCONFIRMED_GAP_SECONDS + 2 * self._seconds_in_skipped_bytes(packet)

    def is_cut(self, sample_rate: int) -> bool:
        container, last = self._container, self._last
        if self._lost_seconds is not None or last is None:
            return True
        block_header_bytes = 4
        if container.format == "matroska" and layout.matroska_is_cut(
            container.file, self.end_byte + block_header_bytes
        ):
            return True
        reached = max(self.seconds, self._expected) + (last.duration or 0) * self._tick / 2
        return self._is_short_of_declared(reached, sample_rate)


class ByPosition(Timeline):
    """For mp3 and bare AAC, where lost bytes are taken to have had the mean bit rate."""

    def __init__(self, container: Container) -> None:
        super().__init__(container)
        self._last_start = 0
        self._run = 0  # of good packets without a byte between them
        self._lost_frame = False
        self.convincing = False  # almost any bytes hold something that looks like a frame or two

    def gap_before(self, packet: "av.Packet[Any]", seconds: float) -> float:
        start, size, gap = packet.pos or 0, packet.size, 0.0
        if start != self.end_byte:
            gap, self._run = self._seconds_in_skipped_bytes(packet), 0
        self._run += 1
        self._last_start, self.end_byte, self._lost_frame = start, start + size, False
        self._good_bytes += size
        self._good_seconds += seconds
        self.seconds += gap + seconds
        container = self._container
        container.view.size = min(container.file.size, start + MAX_JUNK_BYTES)
        return gap

    def lose(self, packet: "av.Packet[Any]") -> None:
        self._lost_frame |= bytes(packet).startswith(b"\xff")

    def is_cut(self, sample_rate: int) -> bool:
        container = self._container
        return (
            (self._lost_frame and container.next_start is None)
            or container.file.size - self.end_byte
            > MAX_JUNK_BYTES / 2
            > (container.next_start or 0) * 2**30
            or (
                container.format == "mp3"
                and layout.mp3_is_cut(container.file, self._last_start, sample_rate)
            )
            or self._is_short_of_declared(self.seconds, sample_rate)
        )
