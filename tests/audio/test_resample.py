import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.resample import Resampler
from tests.support.sounds import sound

SOUND = sound(1)


def resampled(blocks, target_rate=16000):
    resampler = Resampler(target_rate)
    return np.concatenate([*(resampler.push(*block) for block in blocks), resampler.flush()])


def tone(hertz, rate):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate).astype(np.float32)


@given(
    st.sampled_from([1000, 8000, 16000, 22050, 44100, 44101, 48000, 384_000]),
    st.lists(st.integers(0, len(SOUND)), max_size=20),
)
def test_the_output_does_not_depend_on_block_boundaries(rate, cuts):
    blocks = [(block, rate) for block in np.split(SOUND, sorted(cuts))]
    np.testing.assert_array_equal(resampled(blocks), resampled([(SOUND, rate)]))


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 384_000])
def test_a_tone_keeps_its_level_and_phase(rate):
    output = resampled([(tone(1000, rate), rate)])
    np.testing.assert_allclose(output[500:-500], tone(1000, 16000)[500:-500], atol=1e-4)


def test_ultrasound_does_not_fold_into_the_audible_band():
    assert np.abs(resampled([(tone(45_000, 384_000), 384_000)])[500:-500]).max() < 1e-5


def test_a_change_of_rate_loses_no_time():
    output = resampled([(tone(1000, rate), rate) for rate in (44100, 16000, 32000)])
    expected = np.tile(tone(1000, 16000)[500:-500], (3, 1))
    np.testing.assert_allclose(output.reshape(3, 16000)[:, 500:-500], expected, atol=1e-4)
