"""Decodes a container's audio track with FFmpeg. What is lost becomes silence of its length."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import av

from app.audio import layout
from app.audio.blocks import STRETCH_SAMPLES, Block
from app.audio.container import UNTIMED_FORMATS, Container
from app.audio.damage import Damage
from app.audio.gather import Gatherer
from app.audio.limits import AudioLimits
from app.audio.timeline import ByPosition, ByTimestamps

AMR_RATES = {"amrnb": 8000, "amrwb": 16000}
AMR_PAUSE_BYTES = 6  # at most. FFmpeg cannot decode the packets that a phone sends in a pause.
AMR_PACKET_SECONDS = 0.02
BLOCKS_PER_FORECAST = 64


class Track:
    def __init__(
        self, container: Container, limits: AudioLimits, damage: Damage, start_seconds: float
    ) -> None:
        self._container, self._limits, self._damage = container, limits, damage
        self._start_seconds = start_seconds
        self._decoder = container.stream.codec_context
        self._gatherer = Gatherer(limits, lossy=not self._decoder.codec.lossless)
        self._untimed = container.format in UNTIMED_FORMATS
        self._timeline = (ByPosition if self._untimed else ByTimestamps)(container)
        self._measured = False

    def blocks(self) -> Iterator[Block]:
        """Also refuses early a file that its header, or its pace so far, shows to be too long."""
        timeline, size = self._timeline, self._container.file.size
        self._check_length(self._container.declared_seconds or 0)
        seconds, byte = 0.0, 0
        for count, block in enumerate(self._decode(), 1):
            if count % BLOCKS_PER_FORECAST == 0:
                pace = (timeline.seconds - seconds) / max(1, timeline.end_byte - byte)
                seconds, byte = timeline.seconds, timeline.end_byte
                self._check_length(seconds + pace * (size - byte))
            yield block

    def _check_length(self, forecast_seconds: float) -> None:
        allowed = self._limits.max_seconds - self._start_seconds
        if forecast_seconds > allowed and not self._measured:
            self._measured = True
            with closing(Container(self._container.file)) as scout:
                if scout.reaches(allowed + 1):
                    self._limits.check_duration(float("inf"))

    def _decode(self) -> Iterator[Block]:
        container, gatherer, timeline = self._container, self._gatherer, self._timeline
        decode, untimed, ready = self._decoder.decode, self._untimed, gatherer.ready
        lead = container.lead_seconds
        for packet in container.packets():
            if untimed and self._meets_tag(packet):
                break
            try:
                if untimed and packet.size and memoryview(packet)[0] != 0xFF:
                    raise ValueError("FFmpeg would skip the junk, and its time with it")
                frames = decode(packet)
            except (av.FFmpegError, ValueError):
                if not (frames := self._amr_pause(packet)):
                    if packet.size:
                        timeline.lose(packet)
                    continue
            seconds = 0.0
            for frame in frames:
                if untimed:  # an mp3 frame comes out with the rate of the one before
                    frame.sample_rate = self._decoder.sample_rate
                seconds += frame.samples / (frame.sample_rate or 1)
            gap = timeline.gap_before(packet, seconds) if packet.size else 0
            if frames and not gatherer.sample_rate:
                first = frames[0]
                gatherer.expect(first.format.name, first.layout.nb_channels, first.sample_rate)
                if 0.03 < lead < 3600:
                    self._start_seconds += lead
                    yield from self._silence(lead)
                gap = timeline.seconds - seconds
            if gap > 0 and gatherer.sample_rate:
                end = self._start_seconds + timeline.seconds - seconds
                self._damage.silenced(max(0, end - gap), end)
                yield from self._silence(gap)
            for frame in frames:
                gatherer.add(frame)
            while ready:
                yield ready.pop(0)
        if gatherer.sample_rate:
            self._finish()
            yield from ready

    def _meets_tag(self, packet: "av.Packet[Any]") -> bool:
        """A tag after frames ends this file. Its bytes must not be taken for audio, or for loss."""
        end = self._timeline.end_byte
        if not end or (packet.pos == end and packet.size and memoryview(packet)[0] == 0xFF):
            return False
        if layout.tag_bytes(self._container.file, end):
            self._container.next_start = end
        return self._container.next_start is not None

    def _amr_pause(self, packet: "av.Packet[Any]") -> list[av.AudioFrame]:
        rate = AMR_RATES.get(self._decoder.name)
        if not rate or not 0 < packet.size <= AMR_PAUSE_BYTES:
            return []
        frame = av.AudioFrame("fltp", "mono", round(AMR_PACKET_SECONDS * rate))
        frame.sample_rate = rate
        frame.planes[0].update(bytes(frame.planes[0].buffer_size))
        return [frame]

    def _silence(self, seconds: float) -> Iterator[Block]:
        gatherer = self._gatherer
        self._limits.check_duration(self._start_seconds + self._timeline.seconds)
        count = round(seconds * gatherer.sample_rate)
        for done in range(0, count, STRETCH_SAMPLES):
            gatherer.add_silence(min(STRETCH_SAMPLES, count - done))
            while gatherer.ready:
                yield gatherer.ready.pop(0)

    def _finish(self) -> None:
        container, gatherer = self._container, self._gatherer
        if container.cut_off or self._timeline.is_cut(gatherer.sample_rate):
            self._damage.cut_off = True
        elif container.format == "mov" and (declared := container.declared_seconds):
            padding = round((self._timeline.seconds - declared) * gatherer.sample_rate)
            if 0 < padding < self._decoder.frame_size:  # which fills the last AAC packet
                gatherer.drop_last(padding)
        gatherer.flush()
