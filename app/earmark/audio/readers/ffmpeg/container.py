"""Opens a file with FFmpeg, and finds its main audio track and how long that claims to be."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from itertools import chain, islice
from typing import Any, TypeAlias, cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard

from earmark.audio.excerpt import Excerpt
from earmark.audio.readers import avi, caf, mp3, mp4, ogg, wave64
from earmark.audio.refusals import SEND_AUDIO, unreadable
from earmark.audio.tags import Tag
from earmark.errors import InvalidAudio, LimitExceeded

Packet: TypeAlias = "av.Packet[AudioStream]"

# Only containers that hold their own media. A playlist would have FFmpeg open what it names.
FORMATS = (
    "mp3,flac,ogg,mov,matroska,aac,wav,w64,aiff,caf,au,amr,asf,avi,flv,mpeg,mpegts,"
    "ac3,eac3,dts,loas,wv,ape,tta,nistsphere,voc"
)
UNTIMED_FORMATS = ("mp3", "aac")  # bare frames: only their place in the file gives their time
TRACK_DURATION_FORMATS = ("flac", "ogg", "mov", "aiff", "au", "wv", "ape", "tta")
FILE_DURATION_FORMATS = ("matroska", "asf", "flv")  # the longest track's
# FFmpeg shortens the duration of these to fit a file that is cut off.
IS_CUT = {"avi": avi.is_cut, "caf": caf.is_cut, "mov": mp4.is_cut, "w64": wave64.is_cut}
UNLISTED_TRACK_FORMATS = ("mpeg", "flv")  # a track is unknown until its first packet
FAR_SEARCH = {"probesize": str(1 << 28), "analyzeduration": str(3600 * av.time_base)}
DECODER_OPTIONS = {"max_samples": str(1 << 23)}  # a packet: a few bytes can claim far more
CHECKSUMMED_CODECS = ("flac", "wavpack", "tta", "ac3", "eac3")
LONG_INDEX_PACKETS = 200_000  # over an hour of AAC
MAX_INDEX_PACKETS = 32_000_000  # over a week
MAX_BYTES_TO_PACKET = 1 << 25  # FFmpeg keeps all the junk that it reads in mp3 and FLAC
MIN_LEAD_SECONDS = 0.03  # less is an encoder's delay
UNCONFIRMED_LEAD_SECONDS = 3600  # more needs a file large enough to hold that much video
MIN_VIDEO_BYTES_PER_SECOND = 1000
MAX_READ_ERRORS = 1000  # in a row


@cache
def audio_decoders() -> str:
    """FFmpeg is allowed no others, or it would decode pictures while it looks at a file."""
    names = []
    for name in av.codecs_available:
        try:
            if av.Codec(name, "r").type == "audio":
                names.append(name)
        except ValueError:  # only an encoder
            continue
    return ",".join(sorted(names))


def _check_index(packets: int, file: Excerpt) -> None:
    if packets > max(LONG_INDEX_PACKETS, file.size / 4):
        raise unreadable(file)
    if packets > MAX_INDEX_PACKETS:
        raise LimitExceeded(
            f"The file's index lists {packets:,} packets, past the limit of "
            f"{MAX_INDEX_PACKETS:,}. Split it into shorter recordings.",
            code="duration_limit",
        )
    # Each edit can repeat the whole index. One more may be a pause at the start.
    if packets * ((edits := mp4.most_edits(file)) - 1) > MAX_INDEX_PACKETS:
        raise LimitExceeded(
            f"The file has {edits:,} edits of {packets:,} packets, and their product is past the "
            f"limit of {MAX_INDEX_PACKETS:,}. Export it as one piece.",
            code="duration_limit",
        )


class Container:
    def __init__(
        self, file: Excerpt, *, ignore_length: bool = False, for_seeking: bool = False
    ) -> None:
        self.whole = file  # with any other files that are joined on
        self.next_start = ogg.next_file(file) or mp4.next_file(file)
        file = file.part(0, self.next_start)
        if avi.tags_outrun_file(file):
            raise unreadable(file)
        options = {
            "format_whitelist": FORMATS,
            "protocol_whitelist": "none",
            "codec_whitelist": audio_decoders(),
            "ignore_length": str(int(ignore_length)),
        }
        if mp3.is_bare_aac(file) and not for_seeking:
            options["fflags"] = "+noparse"  # the parser gives times, but hides skipped bytes
        elif listed := mp4.listed_packets(file):
            _check_index(listed, file)
            if listed > LONG_INDEX_PACKETS and not mp4.audio_is_edited(file):
                options["advanced_editlist"] = "0"  # which would copy the index
        self.file, self._view = file, file.part(0)
        if file.read_at(4, 4) not in mp4.FIRST_BOXES:  # its index may be that large
            self._view.allowance = 2 * MAX_BYTES_TO_PACKET
        self._input = self._open(options)
        self.format = self._input.format.name.split(",")[0]
        self.cut_off = self.format in IS_CUT and IS_CUT[self.format](file)
        self._first_tick: int | None = None  # of the first packet read
        if self.format in UNLISTED_TRACK_FORMATS and not self._input.streams.audio:
            self._search_further(options)
        self._read_ahead: list[av.Packet[Any]] = []
        self._start_seconds = self._find_start()
        try:
            self.stream = self._main_track()
        except InvalidAudio:
            self.close()
            raise

    def close(self) -> None:
        self._input.close()

    def _open(self, options: dict[str, str]) -> InputContainer:
        try:
            opened: InputContainer = av.open(
                cast(Any, self._view),
                "r",
                options=DECODER_OPTIONS,
                container_options=options,
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            raise unreadable(self.file) from error
        return opened

    def _search_further(self, options: dict[str, str]) -> None:
        """For sound that begins late. What FFmpeg reads on the way is not kept in memory."""
        self.close()
        self._view = self.file.part(0)
        self._input = self._open({**options, **FAR_SEARCH, "fflags": "+nobuffer"})
        with suppress(av.FFmpegError, OverflowError):
            self._input.seek(self._input.start_time or 0)

    def _find_start(self) -> float | None:
        """The timestamp at which the file begins, whichever track comes first."""
        starts = [] if self._input.start_time is None else [self._input.start_time / av.time_base]
        # Without a decoder for the pictures, FFmpeg does not time them in Matroska.
        if self.format == "matroska" and self._input.streams.video:
            with suppress(av.FFmpegError):
                self._read_ahead += islice(self._input.demux(), 1)
        starts += [float(p.pts * p.time_base) for p in self._read_ahead if p.pts is not None]
        return max(0, min(starts)) if starts else None

    def _main_track(self) -> AudioStream:
        streams = self._input.streams
        if not streams.audio:
            if streams.video:
                raise InvalidAudio(f"The file is a video without an audio track. {SEND_AUDIO}")
            raise unreadable(self.file)
        # FFmpeg finds no best track when none begins within the seconds that it looks at.
        best = cast(AudioStream | None, streams.best("audio")) or streams.audio[0]
        # Beside spatial audio that FFmpeg cannot decode, a phone stores a track that it can.
        usable = [track for track in (best, *streams.audio) if track.codec_context]
        if not usable:
            raise InvalidAudio(f"The audio is in an unsupported codec. {SEND_AUDIO}")
        best = usable[0]
        for stream in self._input.streams:
            if stream is not best:
                stream.discard = Discard.all
        best.codec_context.options = dict(DECODER_OPTIONS)
        if best.codec_context.name in CHECKSUMMED_CODECS:
            best.codec_context.options["err_detect"] = "crccheck+explode"
        return best

    def packets(self) -> Iterator[Packet]:
        """Ends with an empty packet, which drains the decoder."""
        allowance = MAX_BYTES_TO_PACKET if self.format in ("mp3", "flac") else math.inf
        view, errors = self._view, 0
        view.allowance = allowance
        while errors < MAX_READ_ERRORS:
            try:
                for packet in chain(self._take_read_ahead(), self._input.demux(self.stream)):
                    if view.allowance > 0:
                        view.allowance = allowance
                    if packet.size:
                        errors = 0
                    if self._first_tick is None:
                        self._first_tick = packet.pts
                    yield packet
                break
            except av.FFmpegError:  # reading on finds the next packet, in most formats
                errors += 1
            except IndexError:  # PyAV's, at the end of a file in which a new stream appeared
                break
        self.cut_off |= errors > 0 or view.allowance <= 0

    def _take_read_ahead(self) -> list[Packet]:
        packets, self._read_ahead = self._read_ahead, []
        return [packet for packet in packets if packet.stream is self.stream and packet.size]

    def tags(self) -> list[Tag]:
        return [*self._input.metadata.items(), *self.stream.metadata.items()]

    @property
    def lead_seconds(self) -> float:
        """How long a video runs before its sound begins. Known once a packet has been read."""
        if self._start_seconds is None or len(self._input.streams) == 1:
            return 0
        lead = self.first_seconds + self._unseen_seconds - self._start_seconds
        longest = max(UNCONFIRMED_LEAD_SECONDS, self.file.size / MIN_VIDEO_BYTES_PER_SECOND)
        return lead if MIN_LEAD_SECONDS < lead < longest else 0

    @property
    def _unseen_seconds(self) -> float:
        """A track that begins late gets the video's start and length from FFmpeg. This is by how
        much the first packet shows that start to be wrong."""
        if self._first_tick is None or len(self._input.streams) == 1:
            return 0
        return max(0, self._first_tick * self.tick_seconds - self.first_seconds)

    @property
    def tick_seconds(self) -> float:
        return float(self.stream.time_base or 0)

    @property
    def declared_seconds(self) -> float | None:
        """The track's length by its header, where that is more than a guess."""
        if self.format == "mp3" and (rate := self.stream.codec_context.sample_rate):
            samples = mp3.declared_samples(self.file)
            return samples and samples / int(rate)
        if self.format in TRACK_DURATION_FORMATS and self.stream.duration:
            is_own = self._unseen_seconds < MIN_LEAD_SECONDS
            return self.stream.duration * self.tick_seconds if is_own else None
        if self.format in FILE_DURATION_FORMATS and len(self._input.streams) == 1:
            # The duration of a piece cut from a longer stream may count from that one's start.
            ticks: int | None = self._input.duration
            return ticks and ticks / int(av.time_base) - self.first_seconds
        return None

    @property
    def first_seconds(self) -> float:
        """The timestamp of the track's start."""
        return (self.stream.start_time or 0) * self.tick_seconds

    def reaches(self, seconds: float) -> bool:
        """Whether any packet lies past `seconds`, found without decoding. Moves the position."""
        tick = int((self.first_seconds + seconds) / (self.tick_seconds or 1))
        self._view.allowance, self._read_ahead = math.inf, []
        try:
            self._input.seek(tick, stream=self.stream, any_frame=True)
        except (av.FFmpegError, OverflowError):
            return False
        return any(
            (packet.pts or 0) + (packet.duration or 0) > tick + 1 for packet in self.packets()
        )


def runs_past(file: Excerpt, seconds: float) -> bool:
    """Whether the file, with any chained to it, is longer than this. It decodes nothing."""
    with suppress(InvalidAudio):
        while True:
            with closing(Container(file, for_seeking=True)) as container:
                declared = container.declared_seconds or 0
                if container.reaches(seconds):
                    return True
                if container.next_start is None:
                    break
                file, seconds = file.part(container.next_start), seconds - declared
    return False
