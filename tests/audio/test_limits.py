"""Limits refuse before the work is done, and memory stays bounded below them."""

import io
import struct
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from earmark.audio.blocks import MAX_BLOCK_SECONDS
from earmark.audio.decode import Recording
from earmark.audio.limits import AudioLimits
from earmark.errors import InvalidAudio, LimitExceeded
from tests.support import sounds
from tests.support.sounds import KINDS, read, sound, wav_header, written

SOUND = sound()


@pytest.mark.parametrize("kind", ["WAV", "CAF"])
@pytest.mark.parametrize(
    ("rate", "channels", "message"),
    [(768_001, 1, "768,000 Hz"), (1, 1, "1,000 to"), (8000, 65, "limit of 64")],
)
def test_formats_past_a_limit(kind, rate, channels, message):
    with pytest.raises(LimitExceeded, match=message):
        read(written(np.zeros((100, channels)), kind, rate=rate))


def test_a_format_at_the_limits():
    _, info = read(written(np.zeros((100, 64)), rate=768_000))
    assert (info.sample_rate, info.channels) == (768_000, 64)


@pytest.mark.parametrize("kind", KINDS)
def test_the_duration_limit_holds_in_every_format(kind):
    data = KINDS[kind](SOUND)
    assert read(data, AudioLimits(max_seconds=3.2))[1].complete
    with pytest.raises(LimitExceeded, match=r"limit of 2\.5 seconds"):
        read(data, AudioLimits(max_seconds=2.5))


def seconds_read_before_refusal(data, limits=None):
    seconds = 0
    with pytest.raises(LimitExceeded), Recording(io.BytesIO(data), limits) as recording:
        for samples, sample_rate in recording:
            seconds += len(samples) / sample_rate
    return seconds


def silent_flac(days, declared):
    count = round(days * 86400 * 1000 / 65535)
    return sounds.flac_by_hand([bytes(3)] * count, 65535, 16, 1000, count * 65535 * declared)


def test_a_small_file_that_declares_a_huge_length_is_refused_unread():
    assert seconds_read_before_refusal(silent_flac(7.1, declared=True)) == 0


def test_a_small_file_that_hides_a_huge_length_is_refused_early():
    assert seconds_read_before_refusal(silent_flac(7.1, declared=False)) < 0.03 * 7 * 86400


@pytest.mark.parametrize("kind", ["bare mp3", "bare aac"])
def test_bare_frames_past_the_limit_are_refused_early(kind):
    assert (
        seconds_read_before_refusal(KINDS[kind](SOUND * 0) * 1300, AudioLimits(max_seconds=3600))
        < 400
    )


def test_a_chain_of_short_files_past_the_limit_is_refused_unread():
    data = KINDS["opus"](SOUND) * 30
    assert seconds_read_before_refusal(data, AudioLimits(max_seconds=80)) == 0


def test_a_jump_in_time_past_the_limit_is_refused_unread():
    data = sounds.remuxed(KINDS["webm"](SOUND), "webm", retime=lambda s: s + 10**6 * (s > 1))
    assert seconds_read_before_refusal(data) == 0


def test_a_long_wav_is_refused_unread():
    data = wav_header(0, rate=1000) + bytes(2_000_000)
    assert seconds_read_before_refusal(data, AudioLimits(max_seconds=999)) == 0


def test_a_header_that_overstates_is_not_held_against_a_short_file():
    data = KINDS["mp3"](SOUND)
    at = data.index(b"Info") + 8
    _, info = read(data[:at] + struct.pack(">I", 2**30) + data[at + 4 :])
    assert info.duration == pytest.approx(3, abs=0.05)


def test_an_index_larger_than_its_file_is_never_built(monkeypatch):
    data = bytearray(KINDS["m4a"](SOUND))
    for name, offset, first in ((b"stsz", 8, 1), (b"stsc", 12, 1)):
        struct.pack_into(">II", data, data.index(name) + offset, first, 2**25)
    monkeypatch.delattr("av.open")
    with pytest.raises(InvalidAudio, match="damaged"):
        read(bytes(data))


class Counting(io.BytesIO):
    bytes_read = 0

    def read(self, count):
        data = super().read(count)
        self.bytes_read += len(data)
        return data


@pytest.mark.parametrize("kind", ["bare mp3", "flac"])
def test_a_download_that_ends_in_zeros_is_not_read_into_memory(kind):
    file = Counting(KINDS[kind](SOUND) + bytes(100 << 20))
    with Recording(file) as recording:
        assert sum(len(samples) for samples, _ in recording) > 2.5 * sounds.RATE
        assert not recording.info.complete
    assert file.bytes_read < 70 << 20


@pytest.mark.parametrize(
    "make",
    [lambda: wav_header(0) + bytes(60 << 20), lambda: silent_flac(0.5, declared=True)],
    ids=["wav", "flac"],
)
def test_memory_does_not_grow_with_length(make):
    file = io.BytesIO(make())
    tracemalloc.start()
    try:
        with Recording(file) as recording:
            count = sum(len(samples) for samples, _ in recording)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count > 30_000_000 and peak_bytes < 8_000_000


def test_any_number_of_files_are_decoded_at_once():
    data, threads = KINDS["bare mp3"](sound(20)), 5
    all_decoding = threading.Barrier(threads, timeout=30)

    class Waiting(io.BytesIO):
        armed = False

        def read(self, count):
            if self.armed:
                self.armed = False
                all_decoding.wait()
            return super().read(count)

    def decode(file):
        with Recording(file) as recording:
            file.armed = True
            list(recording)
        return recording.info.complete and not file.armed

    with ThreadPoolExecutor(threads) as pool:
        assert all(pool.map(decode, [Waiting(data) for _ in range(threads)]))


SLOW = sounds.at_rate(sound(3), 100_000)  # five minutes, when played at 1 kHz
SLOW_KINDS = {
    "wav": lambda: written(SLOW, rate=1000),
    "stereo wav": lambda: written(np.stack([SLOW, SLOW], axis=1), rate=1000),
    "aiff": lambda: written(SLOW, "AIFF", rate=1000),
    "flac": lambda: silent_flac(0.01, declared=True),
    "live flac": lambda: silent_flac(0.01, declared=False),
    "audiomoth": lambda: sounds.recorder_wav(
        SLOW, sounds.comment_chunk(sounds.audiomoth_comment()), rate=1000
    ),
    "dropout": lambda: sounds.remuxed(
        sounds.encoded(SLOW[:16000], "matroska", "flac", 8000),
        "matroska",
        retime=lambda seconds: seconds + 300 * (seconds > 1),
    ),
}


@pytest.mark.parametrize("kind", SLOW_KINDS)
def test_a_block_is_short_at_any_rate(kind):
    with Recording(io.BytesIO(SLOW_KINDS[kind]())) as recording:
        seconds = [len(samples) / rate for samples, rate in recording]
    assert max(seconds) <= MAX_BLOCK_SECONDS
    assert sum(seconds) == pytest.approx(recording.info.duration) and sum(seconds) > 299


def test_a_flac_that_is_damaged_late_is_not_decoded_again_in_one_step():
    data = written(sound(60), "FLAC")
    file = Counting(data[:-9000] + bytes(10) + data[-8990:])
    with Recording(file) as recording:
        steps = [file.bytes_read for _ in recording]
    assert steps[-1] > 1.9 * len(data)
    assert np.diff(steps).max() < len(data) / 3


def test_a_packet_that_claims_minutes_of_sound_is_not_decoded():
    """An uncompressed ALAC packet is valid at any length, so only the limit can refuse it."""

    def one_packet_of(count):
        file = io.BytesIO()
        with av.open(io.BytesIO(KINDS["alac"](SOUND))) as source, av.open(file, "w", "ipod") as out:
            stream = out.add_stream_from_template(source.streams[0], opaque=True)
            # 23 bits of header, of which the last says "uncompressed"; 24-bit samples; an end mark
            packet = av.Packet(b"\0\0\2" + bytes(3 * count - 1) + b"\1\xc0")
            packet.stream, packet.pts, packet.dts, packet.duration = stream, 0, 0, count
            packet.time_base = source.streams[0].time_base
            out.mux(packet)
        data = file.getvalue()
        at = data.rindex(b"alac") + 8  # the samples in a packet
        return data[:at] + count.to_bytes(4) + data[at + 4 :]

    assert len(read(one_packet_of(2**16))[0]) == 2**16
    with pytest.raises(InvalidAudio):
        Recording(io.BytesIO(one_packet_of(2**23 + 1)))


HUGE_TAG = b"LIST" + struct.pack("<I4s4sI", 2**31, b"INFO", b"ICMT", 2**30)


@pytest.mark.parametrize("kind", ["wav", "avi"])
def test_a_tag_that_claims_a_gigabyte_is_refused_unread(kind, monkeypatch):
    data = sounds.encoded(SOUND, kind, "pcm_mulaw", tags={"title": "Dawn"})
    assert read(data)[1].complete
    at = data.index(b"INFO") - 8
    monkeypatch.delattr("av.open")
    with pytest.raises(InvalidAudio, match="damaged"):
        read(data[:at] + HUGE_TAG + data[at + len(HUGE_TAG) :])


def test_such_a_tag_after_the_samples_is_kept_from_ffmpeg(monkeypatch):
    data, sizes, av_open = written(SOUND, subtype="ULAW"), [], av.open

    def noting_size(file, *args, **options):
        sizes.append(file.size)
        return av_open(file, *args, **options)

    monkeypatch.setattr("av.open", noting_size)
    assert read(data + HUGE_TAG)[1].complete
    assert sizes == [len(data)]
