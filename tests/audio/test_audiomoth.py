"""The time that a triggered recording skipped is counted, and its markers are not heard."""

import io
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio import audiomoth
from earmark.audio.decode import Recording
from earmark.audio.skips import Skip, Skips
from earmark.errors import LimitExceeded
from tests.support import sounds
from tests.support.sounds import marker, recorder_wav

RATE = 16000
SOUND = sounds.sound(2, RATE)
COMMENT = sounds.audiomoth_comment(triggered=True)
TEN_MINUTES = marker(600 * RATE // 256)
TRIGGERED = np.concatenate([TEN_MINUTES, SOUND, TEN_MINUTES, SOUND, marker(64)])
SKIPS = [(0.016, 599.984), (2.032, 599.984), (4.048, 1.008)]


def wav(samples):
    return recorder_wav(samples, sounds.comment_chunk(COMMENT), rate=RATE)


def converted(kind, codec, samples=TRIGGERED, **options):
    return sounds.encoded(samples, kind, codec, RATE, tags={"comment": COMMENT}, **options)


def read(data, name=None):
    return sounds.read(data, rate=RATE, name=name)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: wav(TRIGGERED), None),
        (lambda: converted("flac", "flac"), None),
        (lambda: converted("wv", "wavpack"), None),
        (lambda: converted("wav", "pcm_s24le"), None),
        (lambda: converted("wav", "pcm_f32le", np.stack([TRIGGERED] * 2, 1), layout="stereo"), ""),
        (lambda: sounds.written(TRIGGERED, "FLAC", rate=RATE), "20260501_053000T.flac"),
    ],
    ids=["wav", "flac", "wavpack", "24-bit", "float stereo", "no tags"],
)
def test_markers_become_silence_and_skips(make, name):
    samples, info = read(make(), name)
    silence = np.zeros(256)
    np.testing.assert_array_equal(samples, np.hstack([silence, SOUND, silence, SOUND, silence]))
    assert (info.skips, info.duration, info.warnings) == (SKIPS, 4.048, ())


def test_an_end_at_a_skip_comes_before_it_and_a_start_after():
    _, info = read(wav(TRIGGERED))
    start = datetime(2026, 5, 1, 5, 40, tzinfo=UTC)
    assert info.clock_time(0.016) == start
    assert info.clock_time(2.032, end=True) == start + timedelta(seconds=2.016)
    assert info.clock_time(2.032) == start + timedelta(seconds=602)
    assert info.clock_time(2.0324, end=True) < info.clock_time(2.0316) - timedelta(seconds=599)
    assert info.clock_time(3.032, end=True) == info.clock_time(3.032)


@given(st.lists(st.integers(0, 600) | st.integers(32_200, 32_600), max_size=8))
def test_markers_are_found_wherever_blocks_end(cuts):
    markers, blocks = audiomoth.Markers(), np.split(TRIGGERED, sorted(cuts))
    given_blocks = [block for block, _ in markers.silenced((block, RATE) for block in blocks)]
    np.testing.assert_array_equal(np.concatenate(given_blocks), read(wav(TRIGGERED))[0])
    assert markers.skips == SKIPS


def test_a_skip_is_known_by_the_block_that_reaches_it():
    data, count, seen = wav(np.tile(np.concatenate([SOUND[:256], marker(64)]), 5000)), 0, []
    with Recording(io.BytesIO(data)) as recording:
        for samples, _ in recording:
            count += len(samples)
            seen.append((len(recording.info.skips), recording.info))
            assert len(recording.info.skips) >= count // 512
    assert all(len(info.skips) == length for length, info in seen)
    assert seen[0][0] < seen[-1][0] == 5000
    assert pickle.loads(pickle.dumps(recording.info)) == recording.info


def test_skips_that_share_a_start_stay_apart():
    first = Skips.of([(1, 10)])
    one, other = first.followed_by(Skip(2, 20)), first.followed_by(Skip(3, 30))
    assert [skips.seconds_before(5) for skips in (first, one, other)] == [10, 30, 40]
    assert (first[-1], first[1:], other[1:]) == ((1, 10), [], [(3, 30)])


def test_other_recordings_are_not_searched():
    samples, info = read(recorder_wav(TRIGGERED, rate=RATE), "20260501_053000.wav")
    np.testing.assert_array_equal(samples, TRIGGERED)
    assert not info.skips


def test_lossy_conversion_gives_no_clock_times_rather_than_wrong_ones():
    data = converted("mp3", "libmp3lame")
    _, info = read(data)
    assert (info.started_at, info.complete) == (None, True)
    assert "triggered" in info.warnings[0]
    assert read(data, "20260501_053000.mp3")[1].started_at  # expanded first, so it lost its T


def test_skips_that_no_recorder_makes_are_refused(monkeypatch):
    with pytest.raises(LimitExceeded, match="3,650 days"):
        read(wav(np.tile(marker(2**32 - 1), 5)))
    monkeypatch.setattr(audiomoth, "MAX_SKIPS", 2)
    with pytest.raises(LimitExceeded, match="more than 2 places"):
        read(wav(TRIGGERED))
