"""The CUDA runner against eager float32 PyTorch at its best batch size.

Both start from audio in host memory and end with logits there. PyTorch gets pinned memory, cuts its
frames on the GPU, and keeps cuDNN's autotuner and TF32 on.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks import NETWORKS
from benchmarks.bundles import make_bundle, noise
from earmark.model.archive import unpack
from earmark.model.bundle import Bundle
from earmark.networks.architectures import ARCHITECTURES
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Span
from earmark.runtime.torch.modules import PlainNetwork
from earmark.runtime.torch.reference import ReferenceRunner

BATCH_FRAMES = [128, 512, 2048]


def median_seconds(work: Callable[[], object], rounds: int = 7) -> float:
    times = []
    for _ in range(2 + rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def span_of(bundle: Bundle, frames: int, seed: int = 0) -> Span:
    starts = np.arange(frames) * bundle.manifest.hop_samples()
    return Span(noise(int(starts[-1]) + bundle.manifest.network.frame_samples, seed), starts)


@torch.inference_mode()
def eager_frames_per_second(bundle: Bundle, frames: int) -> float:
    network, hop = bundle.manifest.table, bundle.manifest.hop_samples()
    plain = PlainNetwork(network, bundle.tensors).cuda().eval()
    audio = torch.from_numpy(span_of(bundle, frames).samples)
    batches = 4

    def work() -> None:
        signals = (audio.pin_memory().cuda(non_blocking=True) for _ in range(batches))
        torch.cat([plain(x.unfold(0, network.frame_samples, hop)) for x in signals]).cpu()

    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
        return batches * frames / median_seconds(work, rounds=3)


def compare(source: str) -> str:
    if source in ARCHITECTURES:
        bundle = make_bundle(source, [str(index) for index in range(10)])
    else:
        bundle = unpack(Path(source).read_bytes())
    network, hop = bundle.manifest.table, bundle.manifest.hop_samples()
    eager, best_batch = max((eager_frames_per_second(bundle, n), n) for n in BATCH_FRAMES)

    runner = load_runner(bundle, "cuda:0")
    frames = (runner.batch_samples - network.frame_samples) // hop + 1
    batches = [[span_of(bundle, frames, seed)] for seed in range(8)] * 16
    with ThreadPoolExecutor(runner.workers) as threads:
        seconds = median_seconds(lambda: list(threads.map(runner.score, batches)))
    ours = len(batches) * frames / seconds

    clip = [span_of(bundle, max(1, (5 * network.sample_rate - network.frame_samples) // hop + 1))]
    clip_ms = 1000 * median_seconds(functools.partial(runner.score, clip), rounds=50)
    sample = [span_of(bundle, 32)]
    first, second = (
        torch.tensor(each.score(sample).logits).softmax(1)
        for each in (runner, ReferenceRunner(network, bundle.tensors))
    )
    hop_seconds = hop / network.sample_rate
    return (
        f"| `{network.architecture}` | {eager * hop_seconds:,.0f} ({best_batch}) "
        f"| {ours * hop_seconds:,.0f} | {ours / eager:.1f} | {clip_ms:.2f} "
        f"| {(first - second).abs().max():.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "networks",
        nargs="*",
        default=NETWORKS,
        help="exported versions, or names for random weights",
    )
    names = parser.parse_args().networks
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; times real time\n")
    print("| Network | Eager (batch) | Earmark | Ratio | 5 s clip, ms | Difference |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in names:
        print(compare(name), flush=True)


if __name__ == "__main__":
    main()
