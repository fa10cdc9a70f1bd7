"""Every fast path gives the plain float32 network's probabilities."""

import dataclasses
import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from benchmarks.bundles import make_bundle, noise, trained_like
from earmark.errors import InvalidBundle, Unavailable
from earmark.model import layers as table
from earmark.model.bundle import PROBE_LOGITS
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.networks.architectures import ARCHITECTURES
from earmark.runtime import runners
from earmark.runtime.folding import fold, steps_of
from earmark.runtime.onnx import runner as cpu
from earmark.runtime.onnx.zero_tail import ZeroTail
from earmark.runtime.runners import load_runner, resolve_device
from earmark.runtime.scoring import Span
from earmark.runtime.torch import cuda
from earmark.runtime.torch.reference import ReferenceRunner, seal
from earmark.runtime.torch.runner import TorchRunner
from earmark.runtime.trunk import deepest_trunk

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

RUNNERS = [
    pytest.param(lambda bundle: load_runner(bundle, "cpu"), 1e-4, id="onnx"),
    pytest.param(lambda bundle: TorchRunner(bundle, "cpu"), 1e-4, id="torch"),
    pytest.param(lambda bundle: load_runner(bundle, "cuda:0"), 1e-2, id="cuda", marks=needs_gpu),
]


@functools.cache
def bundle_of(name):
    if name == "unusual":
        return unusual_bundle()
    name, _, window = name.partition("+")
    short = {"frame_seconds": 1.1} if name.startswith("m") else {}
    return make_bundle(name, window=window or "rectangular", **short)


def unusual_bundle():
    """The layers and settings that no built-in architecture uses."""
    unpadded = table.Conv(channels=12, kernel=(3, 3), padding=(1, 1, 0, 0))
    layers = (
        table.LogMel(bands=24, step_samples=400, fft_samples=512, hop_samples=160, power=1),
        table.BatchNorm(),
        table.Conv(channels=8, kernel=(3, 2)),
        table.Residual(layers=(unpadded, table.BatchNorm(), table.ReLU(), unpadded)),
        table.MaxPool(size=(3, 2)),
        table.Conv(channels=12, kernel=(3, 3), stride=(2, 2), padding=(0, 1, 0, 1), groups=12),
        table.BatchNorm(),
        table.ReLU(ceiling=1),
        table.GlobalPool(with_max=True),
        table.Sqrt(),
        table.Dense(width=3),
    )
    network = Network(architecture="odd", sample_rate=16_000, frame_samples=9600, layers=layers)
    return seal(Manifest(network=network, labels=("a", "b", "c")), trained_like(network))


def span(bundle, starts, seed=0, spare=0):
    samples = starts[-1] + bundle.manifest.network.frame_samples + spare
    return Span(noise(samples, seed), np.array(starts))


def awkward_batches(bundle):
    hop = bundle.manifest.hop_samples()
    yield [span(bundle, [0], 1)]
    # A silent frame left out, a last frame off the grid, and samples that no frame uses.
    yield [span(bundle, [0, hop, 3 * hop], 2, spare=37), span(bundle, [13], 3)]
    for overlap in (0.9, 0.333):
        hop = bundle.manifest.hop_samples(overlap)
        yield [span(bundle, [0], 4, spare=1), span(bundle, [hop, 2 * hop], 5)]


def assert_same(bundle, spans, scores, tolerance):
    plain = ReferenceRunner(bundle.manifest.network, bundle.tensors).score(spans)
    probabilities = [torch.tensor(each.logits).softmax(1).numpy() for each in (scores, plain)]
    np.testing.assert_allclose(*probabilities, atol=tolerance, rtol=0)
    scale = np.abs(plain.embeddings).max()
    np.testing.assert_allclose(
        scores.embeddings, plain.embeddings, atol=10 * tolerance * scale, rtol=0
    )


@pytest.mark.parametrize(("load", "tolerance"), RUNNERS)
@pytest.mark.parametrize(
    "name", [*ARCHITECTURES, "abdoli-gammatone+hamming", "compact+hamming", "unusual"]
)
def test_runner_agrees_with_the_plain_network(name, load, tolerance):
    bundle = bundle_of(name)
    runner = load(bundle)
    for spans in awkward_batches(bundle):
        assert_same(bundle, spans, runner.score(spans), tolerance)


@pytest.mark.parametrize("name", ["m8", "m34-res", "m5-mfcc"])
def test_the_zeros_after_a_short_recording_are_skipped_exactly(name, monkeypatch):
    bundle, lengths = make_bundle(name, frame_seconds=6.001), []
    size, score_frames = bundle.manifest.network.frame_samples, cpu._score_frames
    monkeypatch.setattr(
        cpu, "_score_frames", lambda *args: lengths.append(args[2].shape[-1]) or score_frames(*args)
    )
    runner = load_runner(bundle, "cpu")
    for samples in (1, 5000, 12_289, 30_000, size - 1):
        spans = [Span(np.pad(noise(samples), (0, size - samples)), np.array([0]))]
        assert_same(bundle, spans, runner.score(spans), 1e-4)
    assert min(lengths) < 0.7 * size


@pytest.mark.parametrize(("load", "tolerance"), RUNNERS)
def test_threads_get_their_own_answers(load, tolerance):
    bundle = bundle_of("abdoli-8000")
    runner = load(bundle)
    batches = [[span(bundle, range(0, 2000 * (1 + 7 * n), 2000), n)] for n in range(16)]
    with ThreadPoolExecutor(4) as threads:
        for spans, scores in zip(batches, threads.map(runner.score, batches), strict=True):
            assert_same(bundle, spans, scores, tolerance)


@pytest.mark.parametrize(
    ("name", "hop_samples", "stride_samples", "convolutions"),
    [
        ("abdoli-16000", 4000, 32, 2),
        ("abdoli-16000", 4002, 2, 1),
        ("abdoli-16000", 4001, 1, 0),
        ("abdoli-16000+hamming", 4000, 1, 0),
        ("abdoli-gammatone", 8000, 16, 2),
        ("m8", 4400, 1, 0),
    ],
)
def test_trunk_is_as_deep_as_is_exact(name, hop_samples, stride_samples, convolutions):
    network = bundle_of(name).manifest.network
    trunk = deepest_trunk(network.layers, network.input, hop_samples)
    assert trunk.stride_samples == stride_samples
    assert sum(layer.kind == "conv" for layer in network.layers[: trunk.depth]) == convolutions


def test_compact_shares_every_convolution():
    bundle = bundle_of("compact")
    network = bundle.manifest.network
    layers = [step.layer for step in fold(steps_of(network.layers, bundle.tensors))]
    trunk = deepest_trunk(layers, network.input, bundle.manifest.hop_samples())
    assert layers[trunk.depth].kind == "global_pool"


class CrampedRunner(TorchRunner):
    room_frames = 2

    def _run(self, signal, first_steps, trunk):
        if len(first_steps) > self.room_frames:
            raise torch.OutOfMemoryError
        return super()._run(signal, first_steps, trunk)


def test_a_batch_that_runs_out_of_memory_is_retried_in_parts():
    bundle = bundle_of("abdoli-8000")
    spans = [span(bundle, range(0, 14_000, 2000)), span(bundle, [0], 1), span(bundle, [5], 2)]
    runner = CrampedRunner(bundle, "cpu")
    assert_same(bundle, spans, runner.score(spans), 1e-4)
    runner.room_frames = 0
    with pytest.raises(Unavailable, match="no memory"):
        runner.score(spans)


def test_a_call_holds_no_more_frames_than_a_full_batch_at_the_usual_overlap():
    bundle = bundle_of("abdoli-8000")
    runner = CrampedRunner(bundle, "cpu", batch_samples=2 * bundle.manifest.hop_samples())
    runner._run = lambda signal, first_steps, trunk, run=runner._run: (
        sizes.append(len(first_steps)) or run(signal, first_steps, trunk)
    )
    sizes, spans = [], [span(bundle, range(0, 5600, 800)), span(bundle, [0], 1)]
    assert_same(bundle, spans, runner.score(spans), 1e-4)
    assert (max(sizes), sum(sizes)) == (2, 8)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_an_error_is_fatal_only_if_the_device_stays_broken(monkeypatch):
    bundle = bundle_of("abdoli-8000")
    runner, spans = cuda.CudaRunner(bundle, "cpu", 1), [span(bundle, [0])]
    runner._run = raising(RuntimeError("CUDA error: an illegal memory access\nMore advice"))
    with pytest.raises(RuntimeError):
        runner.score(spans)
    monkeypatch.setattr(torch, "ones", runner._run)
    with pytest.raises(Unavailable, match="illegal memory access") as failure:
        runner.score(spans)
    assert failure.value.code == "device_lost"


def test_auto_uses_the_cpu_and_says_why_if_the_gpu_runs_no_kernel(monkeypatch, caplog):
    monkeypatch.setattr(runners, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(torch, "ones", raising(RuntimeError("The NVIDIA driver is too old")))
    assert resolve_device("auto") == "cpu"
    assert "too old" in caplog.text
    with pytest.raises(Unavailable, match="too old"):
        resolve_device("cuda")


@needs_gpu
def test_a_version_loads_while_another_serves():
    bundle = bundle_of("abdoli-8000")
    serving, spans = load_runner(bundle, "cuda:0"), [span(bundle, [0, 2000])]
    with ThreadPoolExecutor(1) as loader:
        loading = loader.submit(load_runner, bundle_of("compact"), "cuda:0")
        while not loading.done():
            assert_same(bundle, spans, serving.score(spans), 1e-2)
    assert loading.result().device == "cuda:0"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])
@pytest.mark.parametrize(
    ("tensor", "change", "message"),
    [
        ("layers.0.weight", lambda weight: weight * 1.2, "changed since"),
        ("layers.0.weight", lambda weight: weight * np.nan, "not finite|changed since"),
        (PROBE_LOGITS, lambda logits: logits[:1], "wrong shape"),
    ],
)
def test_a_bundle_that_disagrees_with_the_plain_network_does_not_load(
    tensor, change, message, device
):
    bundle = bundle_of("abdoli-8000")
    tensors = {**bundle.tensors, tensor: change(bundle.tensors[tensor])}
    with pytest.raises(InvalidBundle, match=message):
        load_runner(dataclasses.replace(bundle, tensors=tensors), device)


def test_a_named_device_that_is_absent_is_an_error():
    assert resolve_device("auto") == ("cuda:0" if torch.cuda.is_available() else "cpu")
    with pytest.raises(Unavailable, match="cuda:99"):
        resolve_device("cuda:99")


def test_the_cpu_runner_does_not_import_pytorch():
    code = "import sys, earmark.runtime.runners; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_onnx_runtime_leaves_no_trace_of_telemetry(tmp_path):
    code = (
        "from earmark.runtime.runners import load_runner; "
        "from benchmarks.bundles import make_bundle; load_runner(make_bundle(), 'cpu')"
    )
    # With telemetry on, it would store an identifier for this machine here.
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []


def test_the_graph_for_a_single_frame_is_warmed_and_checked_too(monkeypatch):
    bundle = make_bundle("m5", frame_seconds=1, overlap=0.5)
    load_runner(bundle, "cpu")
    score = ZeroTail.score
    monkeypatch.setattr(ZeroTail, "score", lambda self, frame: score(self, frame / 2))
    with pytest.raises(InvalidBundle, match="away from those recorded"):
        load_runner(bundle, "cpu")


def test_auto_uses_the_cpu_where_there_is_a_driver_but_no_pytorch(monkeypatch, caplog):
    monkeypatch.setattr(runners, "has_gpu_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "earmark.runtime.torch.cuda", None)
    assert resolve_device("auto") == "cpu"
    assert "PyTorch cannot be imported" in caplog.text
