"""Does a runner give the answers that the plain PyTorch network gave?"""

import time

import numpy as np

from earmark.errors import InvalidBundle
from earmark.model.bundle import PROBE_INT8, PROBE_LOGITS, Bundle
from earmark.model.network import Network
from earmark.model.probe import probe
from earmark.runtime.scoring import Runner, Span

# A probability moves by at most half of the largest error in its logits.
CPU_TOLERANCE = 2e-4
GPU_TOLERANCE = 2e-2
GRAPH_TOLERANCE = 2e-3  # a deep graph rounds differently on another processor
_ROUNDING = 1e-4  # float32's own share of a large logit


def check_parity(runner: Runner, bundle: Bundle, tolerance: float) -> None:
    expected, network = bundle.tensors.get(PROBE_LOGITS), bundle.manifest.network
    samples, starts = probe(bundle.manifest)
    if expected is None or expected.shape != (len(starts), network.classes):
        raise InvalidBundle(f"The bundle's {PROBE_LOGITS} is missing or of the wrong shape.")
    slack = tolerance * bundle.manifest.temperature
    if runner.precision == "int8":
        # Another processor rounds the float32 layers differently, which moves some 8-bit values by
        # one. That does less than the rounding to 8 bits itself.
        slack += np.abs(bundle.tensors[PROBE_INT8] - expected).max()
        expected = bundle.tensors[PROBE_INT8]
    # A runner may score a single frame in another way, so the last one is also scored alone. One
    # that has no other way may take seconds for each frame, and is spared the rest.
    one_by_one = not isinstance(network, Network) and runner.batch_samples == network.frame_samples
    parts = []
    for rows in [[-1]] if one_by_one else [list(range(len(starts))), [-1]]:
        began = time.thread_time()
        parts.append((runner.score([Span(samples, starts[rows])]).logits, expected[rows]))
        runner.call_seconds = time.thread_time() - began
    logits, expected = map(np.concatenate, zip(*parts, strict=True))
    if not np.isfinite(logits).all():
        raise InvalidBundle("The network's output is not finite. Its training may have diverged.")
    if network.gives_probabilities:  # the logarithm of a tiny one is mostly rounding
        logits, expected = np.exp(logits), np.exp(expected)
    if not isinstance(network, Network):
        slack = max(slack, GRAPH_TOLERANCE * bundle.manifest.temperature)
    error, largest = (np.abs(each).max(initial=0) for each in (logits - expected, expected))
    if not error <= slack + _ROUNDING * largest:
        raise InvalidBundle(
            f"On {runner.device}, the network's logits are {error:.2g} away from those recorded "
            "when the bundle was made. Its layers or weights have been changed since."
        )
