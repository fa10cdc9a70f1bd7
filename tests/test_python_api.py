"""`import earmark`, as its page in the manual describes it."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import earmark
from benchmarks.bundles import make_bundle, noise
from earmark.inference.options import OptionArguments, Options
from earmark.model import archive

RATE = 22_050
PCM = np.rint(noise(5 * RATE) * 32_768).astype(np.int16)
FLOATS = PCM / np.float32(32_768)


def wav(samples=PCM):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="WAV")
    return file.getvalue()


@pytest.fixture(scope="module")
def model():
    return earmark.load("starter")


def test_attributes_are_the_fields_of_the_json(model, server):
    query = {"top_k": 3, "threshold": 0, "start_time": "2026-05-01T05:30:00+02:00"}
    sent = server.client.post("/classify", content=wav(), params=query).json()
    result = model.classify(wav(), **query)
    assert vars(result).keys() == sent.keys()
    assert result.model._asdict() == sent["model"]
    assert (result.label, result.probabilities) == (sent["label"], sent["probabilities"])
    assert [vars(frame) for frame in result.frames] == sent["frames"]
    assert [(e.start, e.label) for e in result.events] == [
        (e["start"], e["label"]) for e in sent["events"]
    ]
    assert result.audio.start_time.isoformat() == query["start_time"]


@pytest.mark.parametrize(
    "array",
    [
        PCM,
        PCM.tolist(),
        PCM.astype(np.int32) << 16,
        PCM.astype(np.float64),
        FLOATS,
        np.stack([FLOATS, FLOATS]),
        np.column_stack([PCM, PCM]),
        torch.tensor(FLOATS, requires_grad=True)[None],
    ],
    ids=range(8),
)
def test_every_kind_of_array_gives_the_file_s_result(model, array):
    assert model.classify(array, sample_rate=RATE).frames == model.classify(wav()).frames


def test_paths_and_files_give_the_same(model, tmp_path):
    (path := tmp_path / "sound.wav").write_bytes(wav())
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe, path.open("rb") as file:
        results = [model.classify(audio) for audio in (path, str(path), file, pipe.stdout)]
    assert results == [model.classify(wav())] * 4


@pytest.mark.parametrize(
    ("audio", "options"),
    [
        (b"<html>", {}),
        (wav(), {"overlap": 2}),
        (wav(), {"label": "dgo"}),
        (wav(), {"threshold": "dog_bark:7"}),
    ],
    ids=range(4),
)
def test_errors_have_the_messages_of_http(model, server, audio, options):
    problem = server.client.post("/classify", content=audio, params=options).json()
    with pytest.raises(earmark.InvalidInput) as caught:
        model.classify(audio, **options)
    assert (str(caught.value), caught.value.code) == (problem["detail"], problem["code"])


@pytest.mark.parametrize(
    ("audio", "arguments", "message"),
    [
        (PCM, {}, "needs its `sample_rate`"),
        (wav(), {"sample_rate": RATE}, "only with an array"),
        (PCM[:0], {"sample_rate": RATE}, "no samples"),
        (np.zeros((2, 2, 9)), {"sample_rate": RATE}, "shape"),
        (np.zeros((100, 200)), {"sample_rate": RATE}, "100 channels"),
        (np.full(RATE, np.nan), {"sample_rate": RATE}, "NaN"),
        (None, {"sample_rate": RATE}, "floats or integers"),
        ("missing.wav", {}, "missing.wav: No such file"),
        (io.StringIO("text"), {}, "'rb'"),
        (wav(), {"topk": 1}, "no parameter 'topk'"),
    ],
    ids=range(10),
)
def test_bad_input_names_its_cause(model, audio, arguments, message):
    with pytest.raises(earmark.EarmarkError, match=message):
        model.classify(audio, **arguments)


def test_there_is_a_vector_for_each_frame_and_zeros_for_silence(model):
    audio = np.concatenate([FLOATS, np.zeros(4 * RATE)])
    frames, embedded = model.classify(audio, RATE).frames, model.embed(audio, RATE)
    assert embedded.starts.round(6).tolist() == [frame.start for frame in frames]
    assert embedded.vectors.any(axis=1).tolist() == [bool(f.probabilities) for f in frames]
    assert not embedded.vectors[-1].any()


def test_a_stream_equals_the_whole_even_if_its_buffer_is_reused(model):
    whole, buffer = model.classify(FLOATS, RATE, threshold=0), np.empty((2205, 1), np.float32)
    with model.stream(RATE, threshold=0) as stream:
        updates = []
        for block in FLOATS.reshape(-1, 2205, 1):
            buffer[:] = block
            updates.append(stream.push(buffer))
        updates.append(stream.finish())
    frames = [frame for update in updates for frame in update.frames]
    for streamed, frame in zip(frames, whole.frames, strict=True):
        assert streamed.probabilities == pytest.approx(frame.probabilities, abs=1e-4)
    events = sorted((e.start, e.end, e.label) for update in updates for e in update.events)
    assert events == sorted((e.start, e.end, e.label) for e in whole.events)
    assert stream.summary.audio == whole.audio
    with pytest.raises(earmark.InvalidInput, match="finished"):
        stream.push(buffer)


def test_threads_may_share_a_model(model):
    sounds = [noise(seconds * 16_000, seconds) for seconds in (1, 3, 40, 70)] * 2
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda sound: model.classify(sound, 16_000), sounds))
    assert together == [model.classify(sound, 16_000) for sound in sounds]


def test_an_exported_bundle_loads_by_its_path_and_a_name_never_means_a_folder(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("pets.zip").write_bytes(archive.pack(make_bundle()))
    Path("starter").mkdir()
    assert earmark.load("pets.zip").labels == ("cat", "dog", "rain")
    assert earmark.load("starter").name == "starter"
    for missing in ("birds", "no/such.zip"):
        with pytest.raises(earmark.NotFound):
            earmark.load(missing)


def test_the_typed_arguments_are_the_options():
    assert OptionArguments.__annotations__.keys() == Options.model_fields.keys()


def test_importing_starts_nothing_and_classifying_needs_no_pytorch():
    code = """
import sys, threading, earmark
assert "numpy" not in sys.modules and threading.active_count() == 1
earmark.load("starter").classify([0.1, -0.1] * 9000, 16000)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
