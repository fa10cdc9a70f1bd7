"""Damaged files give what is readable at its true time. The rest are refused with the reason."""

import io
import socket
import zipfile

import numpy as np
import pytest

from earmark.audio.decode import Recording
from earmark.errors import InvalidAudio
from tests.support import fuzz, sounds
from tests.support.sounds import KINDS, RATE, read, sound, written

SOUND = sound(4)
INDEX_LAST = ("m4a", "alac", "alac in caf")
NO_LENGTH = ("live wav", "transport stream")  # nothing tells a cut one from a short one


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in INDEX_LAST + NO_LENGTH])
def test_a_cut_file_gives_its_first_part_and_says_so(kind):
    data = KINDS[kind](SOUND)
    samples, info = read(data[: len(data) * 6 // 10 + 50 | 1])
    assert not info.complete
    assert info.warnings == (
        f"The file is cut off or damaged. Only {info.duration:.2f} s could be read.",
    )
    assert 0.9 < info.duration < 2.6
    assert sounds.delay(samples, SOUND, 0.3) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("noise", [False, True], ids=["zeros", "noise"])
@pytest.mark.parametrize(
    ("kind", "within_seconds"),
    [
        *[(kind, 0.002) for kind in ("flac", "live flac", "flac of small blocks", "m4a", "webm")],
        *[(kind, 0.002) for kind in ("live webm", "opus", "flac in ogg")],
        *[(kind, 0.03) for kind in ("vorbis", "mp3", "bare mp3", "bare aac")],
        ("vbr mp3", 0.08),
    ],
)
def test_times_stay_true_after_a_hole(kind, within_seconds, noise):
    data = KINDS[kind](SOUND)
    at, junk = len(data) * 41 // 100, np.random.default_rng(0).bytes(2048) if noise else bytes(2048)
    samples, info = read(data[:at] + junk + data[at + 2048 :])
    assert not info.complete
    assert "replaced by silence" in info.warnings[0]
    assert sounds.delay(samples, read(data)[0], 3.3) == pytest.approx(0, abs=within_seconds)


@pytest.mark.parametrize(
    ("kind", "marker", "skip"), [("flac", b"\xff\xf8", 0), ("opus", b"OggS", 2)]
)
def test_times_stay_true_after_a_damaged_start(kind, marker, skip):
    data = KINDS[kind](SOUND)
    at = len(marker.join(data.split(marker)[: skip + 1])) + 200
    samples, info = read(data[:at] + bytes(100) + data[at + 100 :])
    assert "silence: 0.00 to" in info.warnings[0]
    assert sounds.delay(samples, SOUND, 3.3) == pytest.approx(0, abs=0.01)


def test_damage_late_in_a_long_flac_changes_nothing_around_it():
    long = sound(15)
    data = written(long, "FLAC")
    at = len(data) * 9 // 10
    samples, info = read(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    changed = np.flatnonzero(samples != long)
    assert 0 < changed[-1] - changed[0] < 4096 and not samples[changed].any()
    assert not info.complete


def test_broken_pages_at_the_end_of_an_ogg_are_reported():
    data = KINDS["vorbis"](SOUND)
    assert not read(data[:-20] + bytes(20))[1].complete
    at = data.index(b"OggS", len(data) // 2) + 26  # a page that claims to outrun the file
    assert not read(data[:at] + b"\xff" * 256 + data[at + 256 :])[1].complete


def retimed(retime):
    return read(sounds.remuxed(KINDS["webm"](SOUND), "webm", retime=retime))


def test_a_dropout_keeps_its_length():
    samples, info = retimed(lambda seconds: seconds + 20 * (seconds > 1))
    assert sounds.delay(samples, SOUND, 3.3) == pytest.approx(20, abs=0.002)
    assert info.warnings == ("Damaged or missing audio was replaced by silence: 1.01 to 21.01 s.",)


def test_wild_timestamps_do_not_make_days_of_silence():
    _, info = retimed(lambda seconds: seconds + 86400 * (seconds > 1))
    assert (info.duration, info.complete) == (pytest.approx(4, abs=0.03), False)


@pytest.mark.parametrize("retime", [lambda seconds: seconds * 1.05, lambda seconds: seconds + 30])
def test_a_clock_that_drifts_or_starts_late_is_not_damage(retime):
    _, info = retimed(retime)
    assert (info.duration, info.complete) == (pytest.approx(4, abs=0.03), True)


@pytest.mark.parametrize("scale", [1, 2**15])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_stray_samples_become_silence(value, scale):
    stored, expected = SOUND * scale, SOUND.copy()
    stored[RATE : RATE + 441], expected[RATE : RATE + 441] = value, 0
    samples, info = read(written(stored, "WAV", "FLOAT"))
    np.testing.assert_array_equal(samples, expected)
    assert info.warnings == ("Damaged or missing audio was replaced by silence: 1.00 to 1.01 s.",)


def test_random_bytes_among_floats_do_not_change_their_scale():
    data = written(SOUND, "WAV", "FLOAT")
    samples, info = read(data[:9000] + np.random.default_rng(0).bytes(80_000) + data[89_000:])
    np.testing.assert_array_equal(samples[RATE:], SOUND[RATE:])
    assert not info.complete


def test_a_warning_lists_only_the_first_places():
    stored = sound(20)
    stored[RATE::RATE] = np.nan
    (warning,) = read(written(stored, "WAV", "FLOAT"))[1].warnings
    assert warning.endswith("4.00 to 4.00 s, 5.00 to 5.00 s and 14 more.")


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sound.wav", data)
    return file.getvalue()


REFUSED = {
    "is empty": lambda: b"",
    "web page": lambda: b"<html>Not found</html>\n" * 50,
    "is text": lambda: b"file,label\na.wav,dog\n",
    "Git LFS": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "picture": lambda: b"\x89PNG\r\n\x1a\n" + bytes(100),
    "archive": lambda: zipped(written(SOUND)),
    "without an audio track": sounds.video,
    "no samples": lambda: sounds.wav_header(2 * RATE),
    "Raw PCM": lambda: sounds.pcm(SOUND),
    "NaN": lambda: written(SOUND * np.nan, "WAV", "FLOAT"),
    "no index": lambda: KINDS["m4a"](SOUND)[:9000],
    "cut off before any sound": lambda: KINDS["flac"](SOUND)[:300],
    "unsupported codec": lambda: written(SOUND).replace(
        b"\x10\0\0\0\1\0", b"\x10\0\0\0\x77\x77", 1
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_comes_at_once_and_says_why(reason):
    with pytest.raises(InvalidAudio, match=reason):
        Recording(io.BytesIO(REFUSED[reason]()))


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_a_playlist_opens_nothing(playlist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.mp3").write_bytes(KINDS["mp3"](SOUND))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("private.mp3", f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"):
            (tmp_path / "list.m3u8").write_text(playlist.format(target))
            with (
                (tmp_path / "list.m3u8").open("rb") as file,
                pytest.raises(InvalidAudio, match="is a playlist"),
            ):
                Recording(file)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_mutations_give_a_result_or_a_refusal():
    outcomes = {fuzz.decode(fuzz.mutation(seed)[1]) for seed in range(700)}
    assert outcomes >= {"complete", "partial", "invalid_audio"}
