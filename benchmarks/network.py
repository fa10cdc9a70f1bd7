"""How close each network runs to this CPU's limit: one core on a large matrix product."""

import functools
import timeit
from collections.abc import Callable

import numpy as np
import onnxruntime

from benchmarks import NETWORKS
from benchmarks.bundles import make_bundle, noise
from earmark.model.layers import Shape, walk
from earmark.model.manifest import Manifest
from earmark.quantization import Sound, quantize
from earmark.runtime.onnx.builder import Graph
from earmark.runtime.onnx.runner import CpuRunner
from earmark.runtime.scoring import Span
from earmark.runtime.trunk import deepest_trunk


def best_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=30))


def limit_multiply_adds_per_second(size: int = 1024) -> float:
    matrix, graph = noise(size * size).reshape(size, size), Graph()
    product = graph("MatMul", graph.input("x", np.float32, matrix.shape), matrix)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.serialize(product), options)
    return size**3 / best_seconds(lambda: session.run(None, {"x": matrix}))


def shared_multiply_adds(manifest: Manifest, span: Span) -> int:
    network = manifest.table
    trunk = deepest_trunk(network.layers, network.input, manifest.hop_samples())
    once = walk(network.layers[: trunk.depth], Shape(1, 1, len(span.samples)))
    each = walk(network.layers[trunk.depth :], trunk.frame)
    return sum(layer.multiply_adds(at) for layer, at in once) + len(span.starts) * sum(
        layer.multiply_adds(at) for layer, at in each
    )


def main() -> None:
    limit = limit_multiply_adds_per_second()
    print(f"Limit: {limit / 1e9:.0f} G multiply-adds a second. For each second of audio:\n")
    print("| Network | M multiply-adds | Trunk shared | At the limit, ms | float32 | int8 |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in NETWORKS:
        bundle = make_bundle(name)
        network, seconds = bundle.manifest.table, 10
        samples = seconds * network.sample_rate
        starts = np.arange(0, samples - network.frame_samples + 1, bundle.manifest.hop_samples())
        span = Span(noise(samples), starts)
        plain = len(starts) * network.multiply_adds / seconds
        shared = shared_multiply_adds(bundle.manifest, span) / seconds
        int8 = quantize(bundle, [Sound(span.samples)]).manifest.int8
        runners = CpuRunner(bundle), CpuRunner(bundle, int8)
        times = [best_seconds(functools.partial(each.score, [span])) / seconds for each in runners]
        figures = " | ".join(f"{1000 * each:.2f}" for each in (shared / limit, *times))
        print(f"| `{name}` | {plain / 1e6:,.0f} | {shared / 1e6:,.0f} | {figures} |")


if __name__ == "__main__":
    main()
