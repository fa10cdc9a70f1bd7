"""Decodes a container's audio track with FFmpeg. What is lost becomes silence of its length."""

import math
from collections.abc import Iterator

import av

from earmark.audio.blocks import Block
from earmark.audio.damage import Damage
from earmark.audio.limits import AudioLimits
from earmark.audio.readers import id3
from earmark.audio.readers.ffmpeg.buffer import BlockBuffer, silent_frame
from earmark.audio.readers.ffmpeg.container import UNTIMED_FORMATS, Container, Packet, runs_past
from earmark.audio.readers.ffmpeg.timeline import ByPosition, ByTimestamps, starts_with_frame

AMR_RATES = {"amrnb": 8000, "amrwb": 16000}
AMR_PAUSE_BYTES = 6  # at most. FFmpeg cannot decode the packets that a phone sends in a pause.
AMR_PACKET_SECONDS = 0.02
BLOCKS_PER_ESTIMATE = 64
SILENCE_SAMPLES = 1 << 15  # made at a time
MAX_PADDING_SAMPLES = 4096  # with which an encoder fills its last packet


class Track:
    def __init__(
        self, container: Container, limits: AudioLimits, damage: Damage, start_seconds: float
    ) -> None:
        self._container, self._limits, self._damage = container, limits, damage
        self._start_seconds = start_seconds
        self._decoder = container.stream.codec_context
        self._buffer = BlockBuffer(limits, lossy=not self._decoder.codec.lossless)
        self._untimed = container.format in UNTIMED_FORMATS
        self._timeline = (ByPosition if self._untimed else ByTimestamps)(container)
        self._measured = False

    def blocks(self) -> Iterator[Block]:
        """Also refuses early a file that its header, or its pace so far, shows to be too long."""
        timeline, size = self._timeline, self._container.whole.size
        chained = size / self._container.file.size if not self._start_seconds else 1
        self._check_length((self._container.declared_seconds or 0) * chained)
        seconds, byte = 0.0, 0
        for count, block in enumerate(self._decode(), 1):
            if count % BLOCKS_PER_ESTIMATE == 0:
                pace = (timeline.seconds - seconds) / max(1, timeline.end_byte - byte)
                seconds, byte = timeline.seconds, timeline.end_byte
                self._check_length(seconds + pace * (size - byte))
            yield block

    def _check_length(self, estimated_seconds: float) -> None:
        allowed = self._limits.max_seconds - self._start_seconds
        if estimated_seconds > allowed and not self._measured:
            self._measured = True
            if runs_past(self._container.whole, allowed + 1):
                self._limits.check_duration(math.inf)

    def _decode(self) -> Iterator[Block]:
        buffer, timeline = self._buffer, self._timeline
        for packet in self._container.packets():
            if self._untimed and not (
                starts_with_frame(packet) and packet.pos == timeline.end_byte
            ):
                if self._meets_tag():
                    break
                if not starts_with_frame(packet):
                    continue
            if not (frames := self._frames(packet)):
                continue
            if not buffer.sample_rate:
                yield from self._begin(frames[0])
            seconds = 0.0
            for frame in frames:
                seconds += frame.samples / (frame.sample_rate or 1)
            if not packet.size:
                timeline.seconds += seconds
            elif (gap := timeline.gap_before(packet, seconds)) > 0:
                end = self._start_seconds + timeline.seconds - seconds
                self._damage.silenced(max(0, end - gap), end)
                yield from self._silence(gap)
            for frame in frames:
                buffer.add(frame)
            while buffer.ready:
                yield buffer.ready.pop(0)
        if buffer.sample_rate:
            self._finish()
            yield from buffer.ready

    def _frames(self, packet: Packet) -> list[av.AudioFrame]:
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            if not (frames := self._amr_pause(packet)) and packet.size:
                self._timeline.lose(packet)
            return frames
        if self._untimed and frames:  # an mp3 frame comes out with the rate of the one before
            frames[0].sample_rate = self._decoder.sample_rate
        return frames

    def _begin(self, first: av.AudioFrame) -> Iterator[Block]:
        self._buffer.expect(first)
        if lead := self._container.lead_seconds:
            self._start_seconds += lead
            yield from self._silence(lead)

    def _meets_tag(self) -> bool:
        """A tag after frames ends this file. Its bytes must not be taken for audio, or for loss."""
        if (end := self._timeline.end_byte) and id3.tag_bytes(self._container.file, end):
            self._container.next_start = end
        return self._container.next_start is not None

    def _amr_pause(self, packet: Packet) -> list[av.AudioFrame]:
        rate = AMR_RATES.get(self._decoder.name)
        if not rate or not 0 < packet.size <= AMR_PAUSE_BYTES:
            return []
        return [silent_frame("fltp", "mono", rate, round(AMR_PACKET_SECONDS * rate))]

    def _silence(self, seconds: float) -> Iterator[Block]:
        buffer = self._buffer
        self._limits.check_duration(self._start_seconds + self._timeline.seconds)
        count = round(seconds * buffer.sample_rate)
        for done in range(0, count, SILENCE_SAMPLES):
            buffer.add_silence(min(SILENCE_SAMPLES, count - done))
            while buffer.ready:
                yield buffer.ready.pop(0)

    def _finish(self) -> None:
        container, buffer, padding = self._container, self._buffer, 0
        if container.cut_off or self._timeline.is_cut(buffer.sample_rate):
            self._damage.cut_off = True
        elif container.format in ("mov", "ogg") and (declared := container.declared_seconds):
            padding = round((self._timeline.seconds - declared) * buffer.sample_rate)
        buffer.flush(padding if 0 < padding < MAX_PADDING_SAMPLES else 0)
