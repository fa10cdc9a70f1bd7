"""A version with 8-bit scales is served close to float32, or else in float32."""

import dataclasses
import functools

import numpy as np
import pytest

import earmark
from benchmarks.bundles import make_bundle, noise
from earmark.errors import InvalidBundle
from earmark.model import archive
from earmark.model.bundle import PROBE_INT8
from earmark.quantization import Check, Sound, check, quantize
from earmark.runtime import runners
from earmark.runtime.onnx.int8 import products_are_exact
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Span
from earmark.runtime.torch import reference
from tests.runtime.test_runners import bundle_of
from tests.support.processors import needs_int8

pytestmark = needs_int8
NAMES = ["compact", "abdoli-16000", "abdoli-gammatone", "m8", "m34-res", "m5-mfcc"]


def sounds(bundle, seeds):
    return [Sound(noise(3 * bundle.manifest.network.frame_samples, seed)) for seed in seeds]


@functools.cache
def quantized(name):
    return quantize(bundle := bundle_of(name), sounds(bundle, range(8)))


def span_of(bundle, seed):
    hop, size = bundle.manifest.hop_samples(), bundle.manifest.network.frame_samples
    return Span(noise(size + 4 * hop, seed), np.arange(5) * hop)


@pytest.mark.parametrize("name", NAMES)
def test_int8_is_close_to_float32_but_not_the_same(name):
    bundle = archive.unpack(archive.pack(quantized(name)))
    narrow, wide = load_runner(bundle, "cpu"), load_runner(bundle, "cpu", "float32")
    assert (narrow.precision, wide.precision) == ("int8", "float32")
    ours, theirs = (each.score([span_of(bundle, 20)]).embeddings for each in (narrow, wide))
    assert 1e-4 < np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 0.25


@pytest.mark.parametrize("name", NAMES)
def test_a_frame_scores_the_same_alone_and_in_any_batch(name):
    runner = load_runner(bundle := quantized(name), "cpu")
    span, loud = span_of(bundle, 20), span_of(bundle, 21)
    together = runner.score([loud._replace(samples=30 * loud.samples), span]).logits[5:]
    alone = [runner.score([Span(span.samples, span.starts[[row]])]).logits[0] for row in range(5)]
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_a_cpu_that_does_not_reproduce_the_probe_uses_float32():
    bundle = quantized("compact")
    first, second, *rest = bundle.manifest.int8.convolutions
    clipped = second.model_copy(update={"output": (0, second.output[1] / 50)})
    int8 = bundle.manifest.int8.model_copy(update={"convolutions": (first, clipped, *rest)})
    manifest = bundle.manifest.model_copy(update={"int8": int8})
    assert load_runner(dataclasses.replace(bundle, manifest=manifest), "cpu").precision == "float32"


def test_a_cpu_whose_products_saturate_neither_serves_nor_makes_int8(monkeypatch):
    bundle = quantized("compact")
    for module in (runners, reference):
        monkeypatch.setattr(module, products_are_exact.__name__, lambda: False)
    assert load_runner(bundle, "cpu").precision == "float32"
    made = quantize(bundle, sounds(bundle, [0]))
    assert archive.unpack(archive.pack(made)).manifest.int8 is None


def test_changed_weights_are_still_refused():
    bundle = quantized("compact")
    *_, bias = bundle.manifest.network.tensors
    changed = dataclasses.replace(
        bundle, tensors={**bundle.tensors, bias: bundle.tensors[bias] + 3}
    )
    with pytest.raises(InvalidBundle, match="have been changed"):
        load_runner(changed, "cpu")


def test_a_bundle_with_ranges_needs_their_probe():
    bundle = quantized("compact")
    tensors = {name: each for name, each in bundle.tensors.items() if name != PROBE_INT8}
    with pytest.raises(InvalidBundle, match=PROBE_INT8):
        archive.unpack(archive.pack(dataclasses.replace(bundle, tensors=tensors)))


def test_one_setting_forces_float32(tmp_path, monkeypatch):
    archive.write_folder(quantized("compact"), tmp_path)
    assert earmark.load(tmp_path).runner.precision == "int8"
    monkeypatch.setenv("EARMARK_PRECISION", "Float32")
    assert earmark.load(tmp_path).runner.precision == "float32"


def test_the_check_finds_scales_that_were_set_on_far_quieter_audio():
    bundle = make_bundle("abdoli-8000", [f"class {index}" for index in range(10)])
    quiet = [Sound(sound.samples / 300) for sound in sounds(bundle, range(4))]
    assert (
        "changed the label"
        in check(quantize(bundle, quiet), sounds(bundle, range(9, 60))).objection
    )


@pytest.mark.parametrize(
    ("found", "objection"),
    [
        (Check(299, 1, 0), "only 299"),
        (Check(1000, 0.989, 0), "1.1% of 1,000"),
        (Check(1000, 1, 0.01), "1.0 points"),
    ],
)
def test_scales_are_kept_only_within_every_limit(found, objection):
    assert objection in found.objection
    assert Check(300, 0.99, 0.005).objection is None
