"""A recording starts when its recorder says so, in whatever way it says it."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio import clock
from earmark.audio.info import AudioInfo
from earmark.errors import InvalidInput
from tests.support import fuzz, sounds
from tests.support.sounds import bext_chunk, guano_chunk, read, recorder_wav, wamd_chunk

SOUND = sounds.sound(0.2)
START = "2026-05-01T05:30:00"


def start(data, name=None):
    started_at = read(data, name=name)[1].started_at
    return started_at and started_at.isoformat()


def audiomoth(when):
    return sounds.comment_chunk(sounds.audiomoth_comment(when))


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        (audiomoth("05:30:00 01/05/2026 (UTC)"), f"{START}+00:00"),
        (audiomoth("05:30:00 01/05/2026 (UTC+10)"), f"{START}+10:00"),
        (audiomoth("05:30:00 01/05/2026 (UTC-3:30)"), f"{START}-03:30"),
        (audiomoth("05:30:00 01/05/2026 (UTC-0:30)"), f"{START}-00:30"),
        (audiomoth("05:30:00 01/05/2026"), f"{START}+00:00"),
        (audiomoth("00:00:05 01/01/1970 (UTC)"), None),
        (audiomoth("05:30:00 31/02/2026 (UTC)"), None),
        (audiomoth("05:30:00 01/05/2026 (UTC+99)"), None),
        (guano_chunk(f"{START}Z"), f"{START}+00:00"),
        (guano_chunk(f"  {START}.25+04:00 \r"), f"{START}.250000+04:00"),
        (guano_chunk("2026-05-01 05:30:00+1:00"), f"{START}+01:00"),
        (guano_chunk("2026-05-01 05:30:00-10:00"), f"{START}-10:00"),
        (guano_chunk("2026-05-01 05:30:00 -0330"), f"{START}-03:30"),
        (guano_chunk("2026-05-01T05:30-05"), f"{START}-05:00"),
        (guano_chunk("2026-05-01T5:30:00.1234567"), f"{START}.123456"),
        (guano_chunk("20260501T053000"), START),
        (guano_chunk("2026-05-01"), None),
        (guano_chunk("", "WA|Kaleidoscope|Timestamp:2026-06-01 00:00:00"), None),
        (wamd_chunk("2026-05-01 05:30:00-05:00"), f"{START}-05:00"),
        (wamd_chunk("2026-05-01 05:30:00.000"), START),
        (bext_chunk("2026-05-01", "05:30:00"), START),
        (bext_chunk("2026:05:01", "05-30-00"), START),
        (bext_chunk("2026_05_01", "05.30.00"), START),
        (bext_chunk("", ""), None),
        (bext_chunk("2026-05-01", "05:30:00") + guano_chunk(f"{START}+2:00"), f"{START}+02:00"),
        (guano_chunk("soon") + wamd_chunk("2026-05-01 05:30:00"), START),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_wav_header(chunk, expected, place):
    assert start(recorder_wav(SOUND, **{place: chunk})) == expected


CONVERSIONS = {
    "flac": ("flac", "flac", {}),
    "mp3": ("mp3", "libmp3lame", {}),
    "mp3 with ID3v2.3": ("mp3", "libmp3lame", {"id3v2_version": "3"}),
    "opus": ("ogg", "libopus", {}),
    "m4a": ("ipod", "aac", {}),
    "matroska": ("matroska", "flac", {}),
    "wavpack": ("wv", "wavpack", {}),
    "aiff": ("aiff", "pcm_s16be", {}),
    "caf": ("caf", "pcm_s16le", {}),
    "wma": ("asf", "wmav2", {}),
    "wav": ("wav", "pcm_s24le", {}),
}


def converted(kind, tags):
    container, codec, muxer = CONVERSIONS[kind]
    return sounds.encoded(SOUND, container, codec, 48000, muxer=muxer, tags=tags, b="128k")


@pytest.mark.parametrize("kind", CONVERSIONS)
@pytest.mark.parametrize(
    "comment",
    [
        sounds.audiomoth_comment("05:30:00 01/05/2026 (UTC+1)"),
        "GUANO|Version:1.0\nNote:Køge\nTimestamp:2026-05-01 05:30:00+1:00",
    ],
    ids=["audiomoth", "guano"],
)
def test_a_comment_survives_conversion(kind, comment):
    assert start(converted(kind, {"title": "Dawn", "comment": comment})) == f"{START}+01:00"


@pytest.mark.parametrize("kind", ["flac", "mp3", "opus", "wavpack"])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"RecordingStart": f"{START}+1000"}, f"{START}+10:00"),
        ({"TIMESTAMP": "2026-05-01 05:30:00+1:00"}, f"{START}+01:00"),
        ({"ORIGINATION_DATE": "2026-05-01", "ORIGINATION_TIME": "05:30:00"}, START),
        ({"date": "2026-05-01"}, None),
    ],
)
def test_a_tag_of_its_own(kind, tags, expected):
    assert start(converted(kind, tags)) == expected


def test_broadcast_wave_as_ffmpeg_converts_it():
    assert start(converted("flac", {"date": "2026-05-01", "creation_time": "05:30:00"})) == START


def test_the_time_at_which_a_video_was_made_is_not_its_start():
    assert start(converted("m4a", {"date": "2026", "creation_time": f"{START}Z"})) is None


@pytest.mark.parametrize("make", [guano_chunk, wamd_chunk])
def test_chunks_that_flac_has_kept(make):
    data = sounds.flac_keeping(SOUND, b"RIFF\0\0\0\0WAVE", make("2026-05-01 05:30:00+1:00"))
    assert start(data) == f"{START}+01:00"


@pytest.mark.parametrize(("code", "encoding"), [(b"\0", "latin-1"), (b"\1", "utf-16")])
def test_an_id3_comment_after_a_cover(code, encoding):
    comment = code + b"eng" + "\0".encode(encoding) + sounds.audiomoth_comment().encode(encoding)
    frames = {b"APIC": bytes(100_000), b"COMM": comment}
    tag = sounds.id3(b"".join(k + len(v).to_bytes(4) + bytes(2) + v for k, v in frames.items()))
    assert start(tag + sounds.bare_mp3(SOUND)) == f"{START}+00:00"
    assert start(recorder_wav(SOUND, after=sounds.chunk(b"id3 ", tag))) == f"{START}+00:00"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20260501_053000.WAV", START),
        ("20260501_053000T.WAV", START),
        ("SITE_20260501_053000.wav", START),
        ("S4A01234_0+1_20260501$053000.wav", START),
        ("20250101_SITE_20260501_053000.wav", START),
        ("20260501_053000_250.WAV", f"{START}.250000"),
        ("20260501_053000_0001.wav", START),
        ("20260501-053000-0001.wav", START),
        ("2026-05-01_05-30-00.flac", START),
        ("pond 2026-05-01 05.30.00 Zoom.mp3", START),
        ("20260501053000.wav", START),
        ("SWIFT_20260501_053000Z.wav", f"{START}+00:00"),
        ("SWIFT_20260501_053000(-0500).wav", f"{START}-05:00"),
        ("20260501T053000+1000_REC.flac", f"{START}+10:00"),
        ("S20260501T053000250000+0930_E20260501T063000000000+0930.wav", f"{START}.250000+09:30"),
        ("C:\\20200101_000000\\20260501_053000.wav", START),
        ("20260501_053000/dog.wav", None),
        ("19700101_000500.WAV", None),
        ("20261301_053000.wav", None),
        ("120260501_053000.wav", None),
        ("20260501_0530001.wav", None),
        ("1-100032-A-0.wav", None),
    ],
)
def test_a_name(name, expected):
    assert start(recorder_wav(SOUND), name) == expected


def test_a_header_comes_before_a_name_unless_only_the_name_has_a_zone():
    data = recorder_wav(SOUND, guano_chunk(START))
    assert start(data, "20200101_000000.wav") == START
    assert start(data, "20260501_043000Z.wav") == "2026-05-01T04:30:00+00:00"


@pytest.mark.parametrize("chunk", [guano_chunk(START, "TE: 10"), wamd_chunk(START, 10)], ids=len)
def test_the_clock_runs_slower_in_a_time_expanded_file(chunk):
    _, info = read(recorder_wav(SOUND, after=chunk))
    assert info.clock_time(20) == datetime(2026, 5, 1, 5, 30, 2)


def test_clock_times_cross_a_change_to_summer_time():
    started_at = datetime(2026, 3, 29, 1, 30, tzinfo=clock.parse_zone("Europe/Berlin"))
    info = AudioInfo(3600, 16000, 1, started_at=started_at)
    assert info.clock_time(3600).isoformat() == "2026-03-29T03:30:00+02:00"


@pytest.mark.parametrize(
    ("hours", "spellings"),
    [
        (0, ["UTC", "utc", "Z", "GMT", " UTC ", "-00:00"]),
        (2, ["Europe/Berlin", "europe/BERLIN", "+02:00", "+0200", "+2", "UTC+2", "gmt + 2"]),
        (2, [" 02:00", "UTC 2"]),
        (5.5, ["+5:30", "UTC+0530", "Asia/Kolkata"]),
        (-4, ["America/New York", "-04", "UTC\N{MINUS SIGN}4"]),
    ],
)
def test_zones_as_people_type_them(hours, spellings):
    offsets = {clock.parse_zone(text).utcoffset(datetime(2026, 5, 1)) for text in spellings}
    assert offsets == {timedelta(hours=hours)}


@pytest.mark.parametrize("text", ["", " ", "Berlin", "Europe", "+25", "+1:75", "2", "../UTC", "\0"])
def test_what_is_no_zone_is_refused(text):
    with pytest.raises(InvalidInput, match=r"is not a time zone.*Europe/Berlin"):
        clock.parse_zone(text)


@given(st.from_regex(clock.TIMESTAMP) | st.from_regex(clock.AUDIOMOTH) | st.from_regex(clock.NAME))
def test_anything_shaped_like_a_time_gives_one_or_none(text):
    started_at = clock.started_at([("timestamp", text)], text)
    assert started_at is None or started_at.year in clock.YEARS


def test_mutated_headers_give_a_result_or_a_refusal():
    files = fuzz.recorder_files()
    outcomes = {fuzz.decode(fuzz.mutation(seed, files)[1]) for seed in range(1500)}
    assert outcomes >= {"complete", "partial", "invalid_audio"}
