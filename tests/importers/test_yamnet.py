import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from earmark import Model
from earmark.errors import InvalidBundle, InvalidInput, Unavailable
from earmark.importers import audioset, yamnet
from earmark.networks.yamnet import NETWORK
from earmark.runtime.runners import load_runner
from earmark_trainer.data.clips import load_clips
from earmark_trainer.data.layouts.read import read_dataset
from earmark_trainer.data.synthetic import featureless
from earmark_trainer.train import Base, Job, train


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The file that a local server offers in place of Google's."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(yamnet, "URL", f"http://127.0.0.1:{server.server_port}/yamnet.tflite")
        monkeypatch.setattr(audioset, "URL", f"http://127.0.0.1:{server.server_port}/ontology.json")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "yamnet.tflite"
        server.shutdown()


@pytest.fixture(scope="module")
def official(real_data):
    return next((real_data / "yamnet").glob("*.tflite"))


def test_the_table_is_yamnets():
    assert (NETWORK.classes, NETWORK.embedding_width) == (521, 1024)
    assert NETWORK.parameters == 3_729_481


def test_sources_are_told_by_name_or_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "download").write_bytes(b"\x1c\0\0\0TFL3")
    (tmp_path / "yamnet.zip").write_bytes(b"PK\x03\x04")
    sources = "yamnet", "YAMNet", "download", "yamnet.zip", "missing.tflite", "."
    assert [*map(yamnet.is_yamnet, sources)] == [True, True, True, False, False, False]


def test_another_file_is_refused_whether_downloaded_or_given(published):
    published.write_bytes(b"\x1c\0\0\0TFL3 and then something else")
    for source in ("yamnet", str(published)):
        with pytest.raises(InvalidBundle, match="SHA-256"):
            yamnet.import_yamnet(source)


def test_a_failed_download_names_the_other_way(published):
    with pytest.raises(Unavailable, match=r"404.*earmark models import FILE"):
        yamnet.import_yamnet("yamnet")


def test_the_download_becomes_a_bundle_that_knows_its_sounds(published, official):
    published.symlink_to(official)
    bundle = yamnet.import_yamnet("yamnet")
    assert bundle.manifest.hop_samples() == 7680
    tone = np.sin(np.arange(32_000, dtype=np.float32) * 0.4) / 2
    summary = Model(bundle, load_runner(bundle, "cpu")).classify(tone, 16_000)
    assert summary.label in ("Sine wave", "Beep, bleep")


def test_the_ontology_is_downloaded_found_beside_the_file_or_given(published, official, tmp_path):
    published.symlink_to(official)
    assert yamnet.import_yamnet("yamnet").manifest.ontology is None
    ontology = official.with_name("ontology.json")
    given = yamnet.import_yamnet(str(published), ontology).manifest
    published.with_name("ontology.json").symlink_to(ontology)
    for source in ("yamnet", str(published)):
        assert yamnet.import_yamnet(source).manifest.ontology == given.ontology
    assert {"Dog", "Animal"} < set(given.with_ancestors("Bark"))
    assert {"Silence", "Inside, small room"} < {given.labels[at] for at in given.ontology.ambient}

    (wrong := tmp_path / "wrong.json").write_text('{"id": 1}')
    with pytest.raises(InvalidInput, match="not the AudioSet ontology"):
        yamnet.import_yamnet(str(published), wrong)


def test_a_dog_is_a_dog_and_not_an_animal(official, real_data):
    bundle = yamnet.import_yamnet(str(official))
    model = Model(bundle, load_runner(bundle, "cpu"))
    for path in sorted(next(real_data.glob("esc10/*Dog*")).glob("*.ogg"))[:5]:
        result = model.classify(path)
        assert "Dog" in bundle.manifest.with_ancestors(result.label)
        assert not {"Silence", "Domestic animals, pets"} & {each.label for each in result.events}


def test_five_real_clips_a_class_are_enough(official, real_data, tmp_path):
    for folder in sorted((real_data / "esc10").glob("0*"))[:4]:
        for part, pattern in (("few", "[1-4]-*-A.ogg"), ("new", "5-*-A.ogg")):
            (tmp_path / part / folder.name).mkdir(parents=True)
            for file in sorted(folder.glob(pattern))[:5]:
                (tmp_path / part / folder.name / file.name).symlink_to(file)
    base = Base("yamnet:1", yamnet.import_yamnet(str(official)))
    bundle = train(Job([tmp_path / "few"], tmp_path / "cache", base=base)).bundle
    runner = load_runner(bundle, "cpu")

    new = load_clips(read_dataset(tmp_path / "new"), 16_000, tmp_path / "cache")
    labels = [
        Model(bundle, runner).classify(new.samples(row), bundle.manifest.network.sample_rate).label
        for row in range(len(new))
    ]
    assert np.mean(np.array(new.labels)[new.targets.argmax(axis=1)] == labels) >= 0.8
    refused = [
        Model(bundle, runner).classify(x, bundle.manifest.network.sample_rate).label is None
        for x in featureless(16_000, 48_000, 30, 1)
    ]
    assert np.mean(refused) >= 0.9
