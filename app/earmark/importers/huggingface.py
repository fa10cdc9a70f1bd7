"""Turning a Hugging Face checkpoint into a bundle that needs neither transformers nor PyTorch."""

import io
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from pydantic import JsonValue
from torch import Tensor, nn

from earmark.errors import InvalidBundle, InvalidInput, LimitExceeded, Unavailable
from earmark.importers import audioset
from earmark.importers.extractors import Extractor, exportable
from earmark.importers.flags import DEFAULT_FRAME_SECONDS, Flags, explained, usual_overlap
from earmark.inference.probabilities import activate
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.model.network import BaseNetwork
from earmark.model.onnx_network import GRAPH, MAX_GRAPH_BYTES, OnnxNetwork, Output
from earmark.model.probe import probe
from earmark.runtime.onnx.builder import OPSET
from earmark.runtime.onnx.foreign import check_cost, load_graph, seal_graph
from earmark.runtime.scoring import Span

TOLERANCE = 1e-3
FILES = ["config.json", "*processor_config.json", "model*.safetensors", "*.safetensors.index.json"]
HEAD = ("classifier.", "projector.", "layer_weights")
ONLY_FOR_TRAINING = "masked_spec_embed"
SHORT_SHARE = 0.37  # of a frame, for the short clip that is checked


class Whole(nn.Module):
    """From samples to embeddings, which are the encoder's pooled output, and logits."""

    def __init__(self, extractor: Extractor, model: Any, has_head: bool) -> None:
        super().__init__()
        self.extractor, self.model = extractor, model
        self.outputs = ["embeddings", "logits"][: 1 + has_head]

    def forward(self, audio: Tensor) -> tuple[Tensor, ...]:
        return self.on_features(self.extractor(audio))

    def on_features(self, features: Tensor) -> tuple[Tensor, ...]:
        encoder, seen = getattr(self.model, "encoder", self.model.base_model), []
        with encoder.register_forward_hook(lambda _, __, output: seen.append(output)):
            logits = self.model(features).logits
        pooled = getattr(seen[0], "pooler_output", None)
        return (seen[0][0].mean(1) if pooled is None else pooled, logits)[: len(self.outputs)]


def import_huggingface(source: str, flags: Flags) -> Bundle:
    """`source` is a folder, `hf:ID`, or `hf:ID@REVISION`."""
    flags.allow_only("frame_seconds", "labels", "activation", "ontology", source="the checkpoint")
    is_folder = Path(source).is_dir()
    folder = Path(source) if is_folder else _download(source)
    provenance: dict[str, JsonValue] = {
        "source": folder.resolve().name if is_folder else source,
        # The hub's cache names each folder after its commit.
        "revision": folder.resolve().name if folder.resolve().parent.name == "snapshots" else None,
        "transformers": transformers.__version__,
    }
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), explained(source):
        original, whole = _load(folder, source)
        network, graph = _export(whole, original.sampling_rate, flags)
        config, labels = whole.model.config, tuple[str, ...]()
        if network.scores:
            labels = flags.read_labels() or tuple(map(config.id2label.get, range(network.classes)))
        found = audioset.beside(folder / "config.json") if is_folder else audioset.URL
        if ontology := audioset.ontology_for(labels, flags.ontology, found):
            provenance["ontology"] = audioset.CREDIT
        manifest = Manifest(
            network=network,
            labels=labels,
            overlap=usual_overlap(network),
            padding="none" if network.shortest_samples < network.frame_samples else "zeros",
            activation=_activation(config, labels, flags),
            ontology=ontology,
            provenance=provenance,
        )
        tensors = {GRAPH: np.frombuffer(graph, np.uint8)}
        check_cost(manifest, tensors)
        _check_agreement(Bundle(manifest, tensors), original, whole)
        return seal_graph(manifest, tensors)


def _download(source: str) -> Path:
    name, _, revision = source[len("hf:") :].partition("@")
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=FILES))
    except (OSError, ValueError) as error:
        raise Unavailable(
            f"{name} could not be fetched from Hugging Face ({_first_line(error)}). Check the "
            "name, and set HF_TOKEN for a private model."
        ) from error


def _load(folder: Path, source: str) -> tuple[Any, Whole]:
    if not any(folder.glob("*.safetensors")):
        raise InvalidBundle(
            f"{source} has no safetensors weights. Earmark reads no other kind, since a pickle "
            "can run code. If you trust it, load it yourself and call save_pretrained."
        )
    library: Any = transformers
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    safely = {"trust_remote_code": False, "local_files_only": True}
    try:
        original = library.AutoFeatureExtractor.from_pretrained(folder, **safely)
        model, loading = library.AutoModelForAudioClassification.from_pretrained(
            folder,
            **safely,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
    except Exception as error:  # of many kinds, for a damaged or a foreign checkpoint
        raise InvalidBundle(
            f"Transformers cannot load {source} as an audio classifier, without running code of "
            f"the checkpoint's own: {_first_line(error)}."
        ) from error
    missing = sorted(key for key in loading["missing_keys"] if ONLY_FOR_TRAINING not in key)
    if lost := [key for key in missing if not key.startswith(HEAD)]:
        raise InvalidBundle(f"{source} lacks {len(lost)} of its weights, such as {lost[0]}.")
    if 4 * (parameters := model.num_parameters()) > MAX_GRAPH_BYTES:
        raise LimitExceeded(
            f"{source} has {parameters:,} parameters, and the limit is {MAX_GRAPH_BYTES // 4:,}."
        )
    return original, Whole(exportable(original, model.config), model, not missing).eval()


def _export(whole: Whole, rate: int, flags: Flags) -> tuple[OnnxNetwork, bytes]:
    extractor = whole.extractor
    frame = flags.frame_samples(rate, extractor.frame_samples) or DEFAULT_FRAME_SECONDS * rate
    architecture = whole.model.config.model_type
    framing = BaseNetwork(architecture=architecture, sample_rate=rate, frame_samples=frame)
    axes = {name: {0: "batch"} for name in ("audio", *whole.outputs)}
    if extractor.shortest_samples < frame:
        axes["audio"][1] = "samples"
    example, file = torch.zeros(1, max(extractor.shortest_samples, min(frame, rate))), io.BytesIO()
    try:
        values = zip(whole.outputs, whole(example), strict=True)
        embeddings, *scores = (Output(name=name, width=value.shape[1]) for name, value in values)
        torch.onnx.export(
            whole,
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["audio"],
            output_names=whole.outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    except RuntimeError as error:
        raise InvalidBundle(f"PyTorch cannot export the model: {_first_line(error)}.") from error
    network = OnnxNetwork(
        **dict(framing),
        graph_bytes=len(graph := file.getvalue()),
        graph_parameters=whole.model.num_parameters(),
        shortest_samples=extractor.shortest_samples,
        embeddings=embeddings,
        scores=scores[0] if scores else None,
    )
    return network, graph


def _activation(
    config: Any, labels: tuple[str, ...], flags: Flags
) -> Literal["softmax", "sigmoid"]:
    if flags.activation == "none":
        raise InvalidInput("The checkpoint gives logits. Use --activation softmax or sigmoid.")
    if flags.activation:
        return flags.activation
    if config.problem_type == "multi_label_classification" or audioset.has_its_labels(labels):
        return "sigmoid"
    if labels and (config.problem_type == "regression" or len(labels) == 1):
        raise InvalidInput(
            "The checkpoint predicts numbers, and not classes. If they are logits, say which kind "
            "with --activation."
        )
    return "softmax"


def _check_agreement(bundle: Bundle, original: Any, whole: Whole) -> None:
    """With transformers' own extractor and model, on a whole frame and on a short clip."""
    manifest, network = bundle.manifest, bundle.manifest.network
    runner, signal = load_graph(manifest, bundle.tensors, "cpu"), probe(manifest)[0]
    short = max(round(SHORT_SHARE * network.frame_samples), network.sample_rate // 10)
    for length in (network.frame_samples, min(short, network.frame_samples)):
        clip = signal[-length:]
        features = original(clip, sampling_rate=network.sample_rate, return_tensors="pt")
        outputs = whole.on_features(features[original.model_input_names[0]])
        embeddings, *logits = (each.numpy() for each in outputs)
        ours = runner.score([Span(clip, np.zeros(1, np.int64))])
        errors = [np.linalg.norm(ours.embeddings - embeddings) / np.linalg.norm(embeddings) / 10]
        errors += [
            abs(activate(ours.logits, manifest) - activate(x, manifest)).max() for x in logits
        ]
        if not np.max(errors) <= TOLERANCE:
            raise InvalidBundle(
                f"On a clip of {length / network.sample_rate:.3g} s, the exported graph does not "
                f"give transformers' own answers within {TOLERANCE}, so the model is not imported."
            )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300].rstrip(".")
