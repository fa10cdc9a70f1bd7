"""A video's sound comes at the time at which a player would play it."""

import io
import struct

import av
import pytest

from earmark.audio.excerpt import Excerpt
from earmark.audio.readers import mp4
from earmark.audio.readers.ffmpeg import container
from earmark.errors import InvalidAudio, LimitExceeded
from tests.support import sounds
from tests.support.sounds import read

SOUND = sounds.sound(2)
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+delay_moov"}
VIDEOS = {  # container, picture, sound, the container's options
    "mp4": ("mp4", "libx264", "aac", {}),
    "fragmented mp4": ("mp4", "libx264", "aac", FRAGMENTED),
    "mkv": ("matroska", "libx264", "aac", {}),
    "mkv with mpeg-4": ("matroska", "mpeg4", "flac", {}),
    "webm": ("webm", "libvpx", "libopus", {}),
    "transport stream": ("mpegts", "libx264", "aac", {}),
    "transport stream with ac-3": ("mpegts", "mpeg2video", "ac3", {}),
    "program stream": ("mpeg", "mpeg2video", "mp2", {}),
    "flv": ("flv", "libx264", "aac", {}),
}


def video(kind, late_seconds, start_seconds=0, *, silent=False):
    name, picture_codec, codec, options = VIDEOS[kind]
    file = io.BytesIO()
    with av.open(file, "w", name, container_options=dict(options)) as output:
        picture = sounds.add_picture(output, picture_codec)
        track = None if silent else sounds.add_track(output, codec, 48000)
        sounds.encode_picture(output, picture, late_seconds + 4, start_seconds)
        if track:
            samples = sounds.at_rate(SOUND, 48000)
            sounds.encode_track(output, track, samples, start_seconds + late_seconds)
    return file.getvalue()


@pytest.mark.parametrize("kind", VIDEOS)
@pytest.mark.parametrize("late_seconds", [0, 1, 10, 100])
def test_times_count_from_the_start_of_the_picture(kind, late_seconds):
    samples, info = read(video(kind, late_seconds))
    skipped = max(0, late_seconds - 1)
    delay = skipped + sounds.delay(samples[skipped * sounds.RATE :], SOUND, 1.0)
    assert (delay, info.warnings) == (pytest.approx(late_seconds, abs=0.03), ())
    assert info.duration == pytest.approx(late_seconds + 2, abs=0.06)


@pytest.mark.parametrize("kind", ["mkv", "webm", "transport stream", "program stream", "flv"])
@pytest.mark.parametrize("late_seconds", [0, 10])
def test_a_piece_of_a_longer_video_counts_from_its_own_start(kind, late_seconds):
    samples, _ = read(video(kind, late_seconds, start_seconds=500))
    assert sounds.delay(samples, SOUND, 1.0) == pytest.approx(late_seconds, abs=0.03)


def test_a_wild_first_timestamp_does_not_make_hours_of_silence():
    file = io.BytesIO()
    with av.open(file, "w", "mpegts") as output:
        picture, track = sounds.add_picture(output), sounds.add_track(output, "aac")
        sounds.encode_picture(output, picture, 4)
        sounds.encode_track(output, track, SOUND, 4000)
    assert read(file.getvalue(), rate=1000)[1].duration < 3


@pytest.mark.parametrize("kind", ["mkv", "transport stream", "program stream", "flv"])
def test_a_video_without_sound_is_refused(kind):
    with pytest.raises(InvalidAudio, match="without an audio track"):
        read(video(kind, 10, silent=True))


LONG = sounds.sound(8)
M4A = sounds.encoded(LONG, "ipod", "aac")


def edited(*edits):
    """`M4A` with another edit list. An edit is a start, or None for a pause, and a length."""
    data = bytearray(M4A)
    (ticks_per_second,) = struct.unpack_from(">I", data, data.rindex(b"mvhd") + 16)
    entries = struct.pack(">II", 0, len(edits))
    for start, length in edits:
        first_sample = -1 if start is None else 1024 + start * sounds.RATE
        entries += struct.pack(">IiI", length * ticks_per_second, first_sample, 1 << 16)
    at = data.rindex(b"elst") + 4
    for name in (b"moov", b"trak", b"edts", b"elst"):
        size_at = data.rindex(name) - 4
        (size,) = struct.unpack_from(">I", data, size_at)
        struct.pack_into(">I", data, size_at, size + len(entries) - 20)
    return bytes(data[:at] + entries + data[at + 20 :])


@pytest.mark.parametrize("long_index", [False, True])
@pytest.mark.parametrize(
    ("edits", "seconds", "delay"),
    [
        ([(0, 8)], 8, 0),
        ([(3, 5)], 5, -3),
        ([(0, 7)], 7, 0),
        ([(5, 2)], 2, -5),
        ([(0, 1), (5, 3)], 4, -4),
    ],
    ids=["whole", "start cut", "end cut", "both cut", "middle cut"],
)
def test_an_edit_list_holds_at_any_length(edits, seconds, delay, long_index, monkeypatch):
    if long_index:
        monkeypatch.setattr(container, "LONG_INDEX_PACKETS", 10)
    samples, info = read(edited(*edits))
    assert (info.duration, info.warnings) == (pytest.approx(seconds, abs=0.05), ())
    assert sounds.delay(samples, LONG, 6.0) == pytest.approx(delay, abs=0.05)


def test_padding_and_a_late_start_need_no_copy_of_the_index():
    for data in (M4A, edited((None, 3), (0, 8)), video("mp4", 10)):
        assert not mp4.audio_is_edited(Excerpt(io.BytesIO(data)))


def test_a_long_index_changes_no_time(monkeypatch):
    monkeypatch.setattr(container, "LONG_INDEX_PACKETS", 10)
    samples, info = read(video("mp4", 10))
    assert (sounds.delay(samples, SOUND, 1.0), info.warnings) == (pytest.approx(10, abs=0.005), ())


def test_edits_that_would_multiply_the_index_are_refused():
    with pytest.raises(LimitExceeded, match="100,000 edits"):
        read(edited(*[(0, 8)] * 100_000))
