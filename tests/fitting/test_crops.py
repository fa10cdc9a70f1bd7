import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.bundles import noise
from earmark.audio.framing import Framer
from earmark.runtime.torch.modules import PlainNetwork
from earmark_trainer.fitting.augment import Augmenter
from earmark_trainer.fitting.crops import RandomCrops, read, served_crops
from earmark_trainer.fitting.filters import fixed_filters
from earmark_trainer.fitting.recipe import Augmentation, Recipe
from tests.support.clips import FRAME, clips_of, one_hot, tiny, tones

OFF = dict.fromkeys(Augmentation.model_fields, 0)


@given(st.integers(1, 5 * FRAME), st.sampled_from(["zeros", "repeat"]), st.sampled_from([0, 0.75]))
def test_served_crops_are_the_frames_that_serving_scores(length, padding, overlap):
    clips = clips_of([np.ones(7) / 2, 0.1 + noise(length) / 8], np.eye(2)).subset([1])
    recipe = Recipe(padding=padding, overlap=overlap)
    framer = Framer(FRAME, round(FRAME * (1 - overlap)), padding, span_frames=4)
    stretches = framer.push(clips.samples(0)) + framer.finish()
    served = [samples[at : at + FRAME] for _, samples, starts in stretches for at in starts]
    batch = read(clips, served_crops(clips, tiny(), recipe), FRAME, recipe)
    np.testing.assert_array_equal(batch.audio / 32768, served)


@given(st.integers(1, 30 * FRAME), st.floats(0, 1), st.sampled_from([4, 20_000]))
def test_no_crop_is_silent(length, place, peak):
    click = np.zeros(length)
    click[round(place * (length - 1))] = peak / 32768
    clips, recipe = clips_of([np.zeros(FRAME), click], np.eye(2)), Recipe(padding="zeros")
    drawn = RandomCrops(clips, tiny(), recipe).draw(50, np.random.default_rng(0))
    for crops in (drawn, served_crops(clips, tiny(), recipe)):
        audio = read(clips, crops, 2 * FRAME, recipe).audio
        for row, speed in zip(audio, crops.speeds, strict=True):
            assert row[: int(np.ceil(speed * FRAME))].max() == peak


@pytest.mark.parametrize(("balance", "expected"), [(1, [100, 100, 100]), (0, [270, 15, 15])])
def test_rare_classes_and_background_get_their_share(balance, expected):
    clips = tones([*[[1, 0, 0]] * 18, [0, 1, 0], [0, 0, 0]], samples=100)
    crops = RandomCrops(clips, tiny(), Recipe(balance=balance)).draw(300, np.random.default_rng(0))
    assert np.bincount(np.maximum(0, crops.clips - 17)).tolist() == expected


def augmented(clips, spectrogram, multi_label=False, **limits):
    table = tiny(spectrogram=spectrogram)
    layers = PlainNetwork(table, fixed_filters(table)).layers
    augment = Augmenter(table, layers[0], Augmentation(**OFF | limits), multi_label, np.ones, "cpu")
    x = torch.tensor(np.stack([clips.samples(i) for i in range(len(clips))]))[:, None, None]
    torch.manual_seed(0)
    changed, targets = augment(x, torch.ones(len(x)), torch.tensor(clips.targets))
    return layers[: augment.layers](x), changed, targets


@pytest.mark.parametrize("spectrogram", [True, False])
def test_with_every_change_off_the_network_sees_what_serving_gives_it(spectrogram):
    clips = tones(one_hot(2, 2, 2), FRAME)
    served, changed, targets = augmented(clips, spectrogram)
    torch.testing.assert_close(changed.abs(), served.abs(), atol=1e-4, rtol=0)  # polarity may flip
    np.testing.assert_array_equal(targets, clips.targets)


def test_a_mix_is_labelled_as_it_is_heard_whatever_the_clips_levels():
    waves = np.sin(2 * np.pi * np.outer([100, 400], np.arange(FRAME)) / FRAME) * [[0.5], [0.01]]
    clips = clips_of([*waves] * 20, [*np.eye(2)] * 20)
    _, mixed, targets = augmented(clips, spectrogram=False, mix=1)
    heard = torch.fft.rfft(mixed[:, 0, 0]).abs()[:, [100, 400]]
    torch.testing.assert_close(heard / heard.sum(1, keepdim=True), targets, atol=0.01, rtol=0)
    _, _, both = augmented(clips, spectrogram=False, multi_label=True, mix=1)
    torch.testing.assert_close(both, (4 * targets).clamp(max=1))
