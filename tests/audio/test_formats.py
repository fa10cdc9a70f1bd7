"""Every ordinary kind of file gives its sound."""

import io
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from earmark.audio.excerpt import Excerpt
from earmark.audio.readers.wav import read_header
from tests.support import sounds
from tests.support.sounds import RATE, chunk, id3, pcm, read, sound, wav_header, written

SOUND = sound()


def assert_whole_and_equal(data, expected=SOUND):
    samples, info = read(data)
    np.testing.assert_allclose(samples, expected, atol=1e-7)
    assert (info.duration, info.complete, info.warnings) == (len(expected) / RATE, True, ())


@pytest.mark.parametrize("kind", sounds.LOSSLESS)
@pytest.mark.parametrize("length", [1, 7 * RATE])
def test_lossless_kinds_give_the_same_samples(kind, length):
    samples = sound(8)[RATE : RATE + length]
    assert_whole_and_equal(sounds.LOSSLESS[kind](samples), samples)


@pytest.mark.parametrize("kind", sounds.LOSSY)
def test_lossy_kinds_give_the_sound_at_its_level_and_time(kind):
    samples, info = read(sounds.LOSSY[kind](SOUND))
    assert info.complete and info.channels == 1
    assert info.duration == pytest.approx(3, abs=0.1)
    assert sounds.delay(samples, SOUND, 1.0) == pytest.approx(0, abs=0.05)
    assert samples.std() == pytest.approx(SOUND.std(), rel=0.1)


@pytest.mark.parametrize(("kind", "loaded"), [("wav", False), ("flac", False), ("m4a", True)])
def test_ffmpeg_is_loaded_only_for_a_file_that_needs_it(kind, loaded):
    script = (
        "import io, sys; from earmark.audio.decode import Recording; "
        "list(Recording(io.BytesIO(sys.stdin.buffer.read()))); print('av' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", script], input=sounds.KINDS[kind](SOUND))
    assert said.decode().strip() == str(loaded)


@pytest.mark.parametrize("bits", [4, 12, 20, 32])
def test_flac_of_odd_depths(bits):
    whole = np.round(SOUND[:3000].astype(float) * 2 ** (bits - 1)).astype(np.int64)
    stream = (whole[:, None] >> np.arange(bits)[::-1] & 1).reshape(3, -1)
    subframes = [b"\2" + np.packbits(block).tobytes() for block in stream]
    assert_whole_and_equal(sounds.flac_by_hand(subframes, 1000, bits), whole / 2 ** (bits - 1))


@pytest.mark.parametrize("in_3gp", [False, True])
def test_the_pauses_in_a_phone_note_are_silence_and_not_damage(in_3gp):
    note = sounds.amr("pnnn" + "s" * 46 + "p" + "n" * 49 + "s" * 40 + "pnnnnnnnnn")
    samples, info = read(sounds.remuxed(note, "3gp") if in_3gp else note, rate=8000)
    assert (info.duration, info.sample_rate, info.complete) == (3, 8000, True)
    assert samples[4000:8000].any() and samples[16000:22400].any()
    assert not samples[8000:16000].any()


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
def test_a_video_gives_its_main_track(kind):
    samples, info = read(sounds.video(sound(seed=1), SOUND, kind=kind, main=1))
    assert sounds.delay(samples, SOUND, 1.0) == pytest.approx(0, abs=0.03)
    assert info.complete


@pytest.mark.parametrize("declared", [0, 2 * RATE, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_whose_size_was_never_finished(declared):
    assert_whole_and_equal(wav_header(declared) + pcm(SOUND))


def test_a_compressed_wav_with_a_stale_size():
    data = written(SOUND, subtype="ULAW")
    at = data.index(b"data") + 4
    assert_whole_and_equal(data[:at] + struct.pack("<I", RATE) + data[at + 4 :], read(data)[0])


@pytest.mark.parametrize(
    "tail",
    [
        chunk(b"LIST", b"INFO" + chunk(b"INAM", b"Caf\xe9\0")),
        chunk(b"_PMX", b"\x7f" * 999),
        chunk(b"LIST", b"\x7f" * 999)[:500],
        id3(b"\x7f" * 999),
        b"TAG".ljust(128, b"\x7f"),
        b"\r\n",
    ],
    ids=["list", "unknown chunk", "cut chunk", "id3", "id3v1", "newline"],
)
def test_what_follows_the_samples_of_a_wav_is_not_heard(tail):
    assert_whole_and_equal(written(SOUND) + tail)


@pytest.mark.parametrize("before", [chunk(b"bext", b"odd"), chunk(b"bext", b"odd")[:-1]])
def test_odd_chunks_with_and_without_their_padding(before):
    assert_whole_and_equal(wav_header(2 * len(SOUND), before=before) + pcm(SOUND))


def test_a_header_padded_with_bare_zeros():
    assert_whole_and_equal(wav_header(2 * len(SOUND), before=bytes(1 << 15)) + pcm(SOUND))


def test_a_wav_past_4_gib_is_read_to_its_end(tmp_path):
    channels, count = 32, 2**32 // 128 + 1000
    last = np.repeat((SOUND[:1000] * 2**31).astype("<i4"), channels).tobytes()
    with (tmp_path / "sparse.wav").open("w+b") as file:
        file.write(wav_header(count * 128, channels=channels, bits=32))
        file.seek(2**32, io.SEEK_CUR)
        file.write(last + chunk(b"LIST", b"\x7f" * 1000))
        wav = read_header(Excerpt(file))
        assert (wav.samples, wav.cut_off) == (count, False)
        np.testing.assert_array_equal(wav.read(count - 1000, 1000).channels[-1], SOUND[:1000])


def tagged_mp3(samples, rate=RATE):
    cover = np.random.default_rng(0).bytes(20_000)  # holds what looks like frames
    return id3(cover) + sounds.bare_mp3(samples, rate) + b"TAG".ljust(128)


@pytest.mark.parametrize("second_rate", [RATE, 32000])
@pytest.mark.parametrize(
    "make",
    [
        lambda samples, rate: written(samples, rate=rate),
        lambda samples, rate: sounds.encoded(samples, "mp3", "libmp3lame", rate),
        sounds.bare_mp3,
        tagged_mp3,
        sounds.vorbis,
        lambda samples, rate: sounds.encoded(samples, "ipod", "aac", rate),
    ],
    ids=["wav", "mp3", "bare mp3", "tagged mp3", "ogg", "m4a"],
)
def test_files_joined_end_to_end(make, second_rate):
    second = sounds.at_rate(SOUND[RATE:], second_rate)
    samples, info = read(make(SOUND[:RATE], RATE) + make(second, second_rate))
    assert (info.sample_rate, info.warnings) == (RATE, ())
    assert info.duration == pytest.approx(3, abs=0.15)
    assert sounds.delay(samples, SOUND, 2.0) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("kind", ["flac", "bare aac", "bare mp3"])
def test_a_large_cover_in_front_does_not_hide_the_format(kind):
    data = sounds.KINDS[kind](SOUND)
    assert_whole_and_equal(id3(np.random.default_rng(0).bytes(3 << 20)) + data, read(data)[0])


@pytest.mark.parametrize("second_length", [500, RATE])
def test_joined_flac_files(second_length):
    data = written(SOUND, "FLAC") + written(SOUND[:second_length], "FLAC")
    assert_whole_and_equal(data, np.concatenate([SOUND, SOUND[:second_length]]))


def test_a_flac_with_a_stale_length():
    data = written(SOUND, "FLAC")
    assert_whole_and_equal(data[:22] + struct.pack(">I", RATE) + data[26:])


def test_a_chained_ogg_may_change_its_codec_and_channels():
    stereo = written(np.stack([SOUND, SOUND], axis=1), "OGG", "VORBIS")
    _, info = read(sounds.LOSSY["opus"](SOUND) + stereo)
    assert (info.duration, info.complete) == (pytest.approx(6, abs=0.01), True)


@pytest.mark.parametrize(
    "alter",
    [
        lambda mp3: mp3[100:],
        lambda mp3: mp3 + b"\1" * 3000 + b"APETAGEX".ljust(32, b"\0"),
        lambda mp3: mp3 + bytes(1000),
    ],
    ids=["begins inside a frame", "ape tag", "padding"],
)
def test_an_mp3_with_harmless_bytes_around_it(alter):
    _, info = read(alter(sounds.bare_mp3(SOUND)))
    assert (info.duration, info.complete) == (pytest.approx(3, abs=0.05), True)


@pytest.mark.parametrize("kind", ["WAV", "CAF"])
@pytest.mark.parametrize(
    "gains",
    [(1, 1), (1, -1), (0, 1), (0, 0, 1, 0, 0, 0), (1,) * 9, (0,) * 63 + (1,)],
    ids=["equal", "opposite", "right only", "centre", "nine", "last of 64"],
)
def test_channels_keep_the_sound_and_its_level(kind, gains):
    data = written(SOUND[:RATE, None] * np.float32(gains), kind)
    assert_whole_and_equal(data, SOUND[:RATE])
    assert read(data)[1].channels == len(gains)


def test_different_channels_are_averaged():
    other = sound(seed=1)
    assert_whole_and_equal(written(np.stack([SOUND, other], axis=1)), (SOUND + other) / 2)


def test_many_channels_from_a_planar_decoder():
    data = sounds.encoded(np.tile(SOUND[:RATE, None], 12), "wv", "wavpack", layout="7.1.4")
    assert_whole_and_equal(data, SOUND[:RATE])


def test_the_downmix_chooses_alike_in_every_format():
    left, right = sound(9), sound(9, seed=1)
    right[100_000:300_000] = -left[100_000:300_000]
    stereo = np.stack([left, right], axis=1)
    mono, _ = read(written(stereo))
    assert_whole_and_equal(written(stereo, "FLAC"), mono)
    np.testing.assert_array_equal(np.abs(mono[140_000:260_000]), np.abs(left[140_000:260_000]))


@pytest.mark.parametrize("kind", ["WAV", "AIFF"])
@pytest.mark.parametrize("scale", [2**15, 2**23, 2**31])
def test_floats_on_an_integer_scale(kind, scale):
    assert_whole_and_equal(written(SOUND * scale, kind, "FLOAT"))


def test_a_quiet_start_does_not_hide_the_scale_of_floats():
    samples = np.concatenate([sound(7) / 10_000, SOUND])
    assert_whole_and_equal(written(samples * 2**15, "WAV", "FLOAT"), samples)


def test_a_float_recorder_may_go_past_full_scale():
    assert_whole_and_equal(written(SOUND * 20, "WAV", "FLOAT"), SOUND * 20)


def test_real_recordings_agree_with_libsndfile(real_data):
    paths = sorted((real_data / "esc10").glob("*/*.ogg"))[::10]
    assert paths
    for path in paths:
        expected, _ = soundfile.read(path, dtype="float32")
        samples, info = read(path.read_bytes())
        assert info.complete
        np.testing.assert_allclose(samples, expected, atol=1e-4)
