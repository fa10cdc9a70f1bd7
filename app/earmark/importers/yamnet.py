"""Turning Google's published YAMNet file into an ordinary bundle, with no TensorFlow."""

import hashlib
import io
import zipfile
from pathlib import Path

import numpy as np

from earmark.arrays import Floats, Tensors
from earmark.errors import InvalidBundle, Unavailable
from earmark.importers import audioset
from earmark.importers.download import download
from earmark.model.bundle import Bundle
from earmark.model.int8 import ConvRanges, Int8, Range
from earmark.model.manifest import Manifest
from earmark.networks.yamnet import HOP_SAMPLES, NETWORK

URL = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/"
    "dd3362ea685bb7ab1f7268c81ec567d3b720ae57/tensorflow_lite_support/cc/test/testdata/task/"
    "audio/yamnet_audio_classifier_with_metadata.tflite"
)
SHA256 = "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"
MAX_BYTES = 8 << 20  # twice the file


def is_yamnet(source: str) -> bool:
    """Whether `source` is the word `yamnet`, or the path of a TFLite file."""
    if not Path(source).is_file():
        return source.lower() == "yamnet"
    with Path(source).open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


def import_yamnet(source: str, ontology: Path | None = None) -> Bundle:
    """The manifest has no ontology if none is given, beside the file, or to be downloaded."""
    from earmark.runtime.torch.reference import seal

    ontology_found: Path | str | None
    if Path(source).is_file():
        with Path(source).open("rb") as file:
            content = file.read(MAX_BYTES)
        ontology_found = ontology or audioset.beside(Path(source))
    else:
        ontology_found = ontology or audioset.URL
        try:
            source, content = URL, download(URL, MAX_BYTES)
        except Unavailable as error:
            raise Unavailable(
                f"{error} Fetch {URL} another way, "
                "then run `earmark models import FILE --name yamnet`."
            ) from error
    if (digest := hashlib.sha256(content).hexdigest()) != SHA256:
        raise InvalidBundle(
            f"{source} is not the YAMNet file that Earmark reads: its SHA-256 is {digest}, "
            f"not {SHA256}. Download {URL} and give its path."
        )
    with zipfile.ZipFile(io.BytesIO(content)) as metadata:
        labels = metadata.read("yamnet_label_list.txt").decode().splitlines()
    hierarchy = audioset.read_ontology(ontology_found, labels) if ontology_found else None
    provenance = {"source": URL, "sha256": SHA256, "credit": "Google", "licence": "Apache-2.0"}
    tensors, int8 = _weights(content)
    manifest = Manifest(
        network=NETWORK,
        labels=tuple(labels),
        overlap=1 - HOP_SAMPLES / NETWORK.frame_samples,
        activation="sigmoid",
        ontology=hierarchy,
        int8=int8,
        provenance={**provenance, **({"ontology": audioset.CREDIT} if hierarchy else {})},
    )
    return seal(manifest, tensors)


def _weights(content: bytes) -> tuple[Tensors, Int8]:
    """The file's constants as float32, laid out as in the table of layers, and its own ranges."""
    import tflite

    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    types = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.INT32: "<i4"}

    def constant(index: int) -> Floats:
        tensor = graph.Tensors(index)
        raw = model.Buffers(tensor.Buffer()).DataAsNumpy().view(types.get(tensor.Type(), "i1"))
        return np.asarray(raw.reshape(tensor.ShapeAsNumpy()), np.float32)

    def scales(index: int) -> Floats:
        return np.asarray(graph.Tensors(index).Quantization().ScaleAsNumpy(), np.float32)

    def span(index: int) -> Range:
        step, zero = scales(index).item(), graph.Tensors(index).Quantization().ZeroPoint(0)
        return step * (-128 - zero), step * (127 - zero)

    found: list[Floats] = []
    ranges = []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kind = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        first, *constants = operator.InputsAsNumpy()
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            ranges.append(ConvRanges(input=span(first), output=span(operator.Outputs(0))))
        if kind == "MUL" or (kind == "FULLY_CONNECTED" and len(found) == 1):
            found.append(constant(constants[0]))  # the window, then the mel matrix
        elif kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            weight, bias = constants
            # Output channels first, and bands before steps.
            axes = {"CONV_2D": (0, 3, 2, 1), "DEPTHWISE_CONV_2D": (3, 0, 2, 1)}.get(kind, (0, 1))
            found.append((constant(weight).transpose(axes).T * scales(weight)).T)
            found.append(constant(bias) * scales(bias))
    tensors = dict(zip(NETWORK.tensors, map(np.ascontiguousarray, found), strict=True))
    return tensors, Int8(convolutions=tuple(ranges))
