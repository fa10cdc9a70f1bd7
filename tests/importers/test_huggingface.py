"""Small models with random weights, built from their configs."""

import json
import sys

import numpy as np
import pytest
import torch
import transformers as hf

from earmark.errors import InvalidBundle, InvalidInput, Unavailable
from earmark.formats.onnx_file import write_onnx
from earmark.importers import extractors
from earmark.importers.flags import Flags
from earmark.importers.sources import read_source
from earmark.model.onnx_network import GRAPH
from tests.support.graphs import listed, loaded, run
from tests.support.sounds import sound

# From transformers' own code: AST's mel bank has an empty band, and WavLM mixes types of masks.
pytestmark = pytest.mark.filterwarnings(
    "ignore:At least one mel filter", "ignore:Support for mismatched"
)

RATE, LABELS = 16000, ("dog", "rain", "siren")
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
WAVE = SMALL | {
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
WHISPER = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
FAMILIES = {
    "ast": (hf.ASTConfig, SMALL | {"max_length": 128}, hf.ASTFeatureExtractor, {"max_length": 128}),
    "wav2vec2": (hf.Wav2Vec2Config, WAVE, hf.Wav2Vec2FeatureExtractor, {}),
    "hubert": (hf.HubertConfig, WAVE, hf.Wav2Vec2FeatureExtractor, {"do_normalize": False}),
    "wavlm": (
        *(hf.WavLMConfig, WAVE | {"use_weighted_layer_sum": True}),
        *(hf.Wav2Vec2FeatureExtractor, {"return_attention_mask": True}),
    ),
    "whisper": (
        *(hf.WhisperConfig, WHISPER | {"max_source_positions": 100}),
        *(hf.WhisperFeatureExtractor, {"chunk_length": 2}),
    ),
}


def checkpoint(folder, family, labels=LABELS, kind=hf.AutoModelForAudioClassification, **fields):
    config, sizes, extractor, settings = FAMILIES[family]
    torch.manual_seed(0)
    model = kind.from_config(config(**sizes | fields, id2label=dict(enumerate(labels)))).eval()
    for weight in model.parameters():  # large enough for the answers to depend on the sound
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=(2 / weight[0].numel()) ** 0.5)
    model.save_pretrained(folder)
    extractor(**settings).save_pretrained(folder)
    return model, extractor(**settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clip_within_a_frame_gets_the_probabilities_of_transformers(tmp_path, family):
    original, extractor = checkpoint(tmp_path, family)
    model, answers = loaded(read_source(str(tmp_path), Flags())), []
    for seed, seconds in enumerate([0.03, 0.41, 1.29]):
        clip = sound(seconds, RATE, seed).astype(np.float32)
        features = extractor(clip, sampling_rate=RATE, return_tensors="pt")
        answers.append(original(**features).logits.softmax(1).detach().numpy()[0])
        np.testing.assert_allclose(
            listed(model.classify(clip, RATE), LABELS), answers[-1], atol=1e-3
        )
    assert np.ptp(answers, axis=0).max() > 0.005
    assert len(model.classify(clip[:5], RATE).frames) == 1
    assert model.classify(sound(25, RATE), RATE).frames[-1].end == 25

    # A GPU gets several frames at once.
    frames = sound(20, RATE).astype(np.float32).reshape(2, -1)
    frames, graph = (
        frames[:, : model.bundle.manifest.network.frame_samples],
        model.bundle.tensors[GRAPH],
    )
    together, alone = (run(graph.tobytes(), each)[1] for each in (frames, frames[1:]))
    np.testing.assert_allclose(together[1:], alone, atol=1e-4)


def test_an_export_still_takes_a_short_clip_unpadded(tmp_path):
    checkpoint(tmp_path, "ast")
    bundle, clip = read_source(str(tmp_path), Flags()), sound(0.4, RATE)
    (tmp_path / "out.onnx").write_bytes(write_onnx(bundle))
    again = read_source(str(tmp_path / "out.onnx"), Flags())
    before, after = (loaded(each).classify(clip, RATE).probabilities for each in (bundle, again))
    assert after == pytest.approx(before, abs=1e-4)


def test_a_checkpoint_without_a_head_is_only_a_base(tmp_path):
    original, extractor = checkpoint(tmp_path, "wav2vec2", kind=hf.AutoModel)
    model = loaded(read_source(str(tmp_path), Flags(frame_seconds=2)))
    clip = sound(1, RATE).astype(np.float32)
    hidden = original(**extractor(clip, sampling_rate=RATE, return_tensors="pt")).last_hidden_state
    np.testing.assert_allclose(model.embed(clip, RATE).vectors, hidden.mean(1).detach(), atol=1e-4)
    with pytest.raises(InvalidInput, match=r"no trained classes.*--from"):
        model.classify(clip, RATE)


def test_the_classes_of_audioset_overlap_and_get_the_ontology(tmp_path, real_data):
    ontology = real_data / "yamnet" / "ontology.json"
    checkpoint(tmp_path, "ast", [entry["name"] for entry in json.loads(ontology.read_bytes())])
    manifest = read_source(str(tmp_path), Flags(ontology=ontology)).manifest
    assert manifest.activation == "sigmoid"
    assert "Animal" in manifest.with_ancestors("Bark")


def test_an_export_that_disagrees_is_refused(tmp_path, monkeypatch):
    checkpoint(tmp_path, "wav2vec2", feat_extract_norm="layer", conv_bias=True)
    monkeypatch.setattr(extractors.Waveform, "forward", lambda _, audio: audio + 0.1)
    with pytest.raises(InvalidBundle, match="transformers' own answers"):
        read_source(str(tmp_path), Flags(frame_seconds=1))


def test_nothing_of_a_checkpoint_is_run(tmp_path):
    checkpoint(tmp_path, "wav2vec2")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForAudioClassification": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InvalidBundle, match="cannot load"):
        read_source(str(tmp_path), Flags())
    assert not (tmp_path / "ran").exists()
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InvalidBundle, match="no safetensors"):
        read_source(str(tmp_path), Flags())


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "earmark.importers.huggingface", raising=False)
    with pytest.raises(Unavailable, match=r"earmark\[huggingface\]"):
        read_source("hf:any/model", Flags())
