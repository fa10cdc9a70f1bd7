from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import earmark
from benchmarks.robustness import by_telephone, muffled, narrower
from earmark import Model
from earmark.model.archive import read_folder
from earmark.networks.architectures import network
from earmark.runtime.runners import load_runner
from earmark_trainer.data.clips import load_clips
from earmark_trainer.data.layouts.read import read_dataset
from earmark_trainer.fitting.recipe import Recipe, load_recipe

FOLDER = Path(earmark.__file__).parent / "starter"


def test_the_starter_is_small_current_and_described():
    manifest = read_folder(FOLDER).manifest
    card = (FOLDER / "README.md").read_text()
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 3_000_000
    assert manifest.network == network("compact", 10)
    assert Recipe.model_validate(manifest.provenance["recipe"]) == load_recipe("starter")
    assert f"{manifest.metrics['accuracy']:.2%}" in card
    assert all(f"`{label}`" in card for label in manifest.labels)


def test_the_starter_has_8_bit_scales_that_passed_their_check():
    manifest = read_folder(FOLDER).manifest
    assert manifest.int8 and "the same label" in manifest.provenance["int8"]


def test_the_starter_hears_its_classes_through_a_poor_microphone(real_data):
    model, paths = earmark.load(FOLDER), sorted(real_data.glob("esc10/*/*.ogg"))[::8]
    clips = [soxr.resample(*soundfile.read(path, dtype="float32"), 16_000) for path in paths]
    labels = [model.classify(clip, 16_000).label for clip in clips]
    for change in (muffled, narrower, by_telephone):
        heard = [model.classify(change(clip), 16_000).label for clip in clips]
        assert np.mean(np.array(heard) == labels) >= 0.85, change.__name__


@pytest.mark.parametrize("gain", [1, 0.03])
def test_the_starter_names_a_real_clip_of_each_class(real_data, tmp_path, gain):
    for folder in filter(Path.is_dir, (real_data / "esc10").iterdir()):
        (tmp_path / "few" / folder.name).mkdir(parents=True)
        first = min(folder.glob("*.ogg"))
        (tmp_path / "few" / folder.name / first.name).write_bytes(first.read_bytes())
    clips = load_clips(read_dataset(tmp_path / "few"), 16_000, tmp_path / "cache")
    bundle = read_folder(FOLDER)
    runner = load_runner(bundle, "cpu")
    given = [
        Model(bundle, runner)
        .classify(gain * clips.samples(i), bundle.manifest.network.sample_rate)
        .label
        for i in range(len(clips))
    ]
    assert given == [clips.labels[column] for column in clips.targets.argmax(1)]
