"""The GPU runner: CUDA graphs over a few sizes of batch, fed through pinned memory."""

import contextlib
import threading
from typing import NamedTuple

import torch
from torch import Tensor

from earmark.cores import usable_cores
from earmark.errors import InvalidBundle
from earmark.model.bundle import Bundle
from earmark.runtime.parity import GPU_TOLERANCE, check_parity
from earmark.runtime.scoring import Scores
from earmark.runtime.torch.runner import TorchRunner
from earmark.runtime.trunk import Packing, Trunk

_SMALLEST_SAMPLES = 2**17
_LARGEST_SAMPLES = 2**22  # about four minutes
_capturing = threading.Lock()  # PyTorch captures one graph at a time


class Bucket(NamedTuple):
    """A captured graph, with the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    signal: Tensor
    first_steps: Tensor
    outputs: tuple[Tensor, Tensor]

    def holds(self, packing: Packing) -> bool:
        frames = len(packing.first_steps)
        return packing.samples <= len(self.signal) and frames <= len(self.first_steps)


class CudaRunner(TorchRunner):
    """While one lane's batch is computed, the others fill and copy theirs. A request with an
    unusual overlap, or one larger than every bucket, runs the same layers without a graph."""

    def __init__(self, bundle: Bundle, device: str, *, half: bool) -> None:
        super().__init__(bundle, device, half=half)
        self.workers = min(8, max(2, usable_cores() // 2))  # filling is the slow part
        self._copying = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._computing = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._replaying = threading.Lock()
        self._usual_trunk = self._trunk(self._hop_samples)
        self._buckets: list[Bucket] = []
        samples = max(_SMALLEST_SAMPLES, 2 * self._network.frame_samples)
        # A GPU that is short of memory makes do with the smaller buckets.
        with _capturing, torch.cuda.device(device), contextlib.suppress(torch.OutOfMemoryError):
            while samples <= _LARGEST_SAMPLES:
                self._buckets.append(self._capture(samples))
                self.batch_samples = samples * 15 // 16  # the rest is for aligning spans
                samples *= 2

    @torch.inference_mode()
    def _capture(self, samples: int) -> Bucket:
        module = self._module(self._usual_trunk, self.half)
        frames = (samples - self._network.frame_samples) // self._hop_samples + 1
        signal = torch.zeros(samples, device=self.device)
        first_steps = torch.zeros(frames, dtype=torch.int64, device=self.device)
        self._computing.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._computing):
            module(signal, first_steps)  # cuDNN and cuFFT plan on the first call
        graph = torch.cuda.CUDAGraph()
        pool = self._buckets[0].graph.pool() if self._buckets else None
        # "thread_local" lets other versions go on serving meanwhile.
        with torch.cuda.graph(graph, pool, self._computing, capture_error_mode="thread_local"):
            outputs = module(signal, first_steps)
        return Bucket(graph, signal, first_steps, outputs)

    @torch.inference_mode()
    def _run(self, packing: Packing, trunk: Trunk, half: bool) -> Scores:
        bucket = next((bucket for bucket in self._buckets if bucket.holds(packing)), None)
        if bucket is None or (trunk, half) != (self._usual_trunk, self.half):
            return super()._run(packing, trunk, half)
        frames = len(packing.first_steps)
        staged = torch.empty(packing.samples, pin_memory=True)
        packing.write(staged.numpy())
        with torch.cuda.stream(self._copying):
            signal = staged.to(self.device, non_blocking=True)
            first_steps = torch.from_numpy(packing.first_steps).pin_memory()
            first_steps = first_steps.to(self.device, non_blocking=True)
            copied = self._copying.record_event()
        with self._replaying, torch.cuda.stream(self._computing):
            self._computing.wait_event(copied)
            # What an earlier batch left beyond these reaches only rows that are not read.
            bucket.signal[: len(signal)] = signal
            bucket.first_steps[:frames] = first_steps
            bucket.graph.replay()
            outputs = [output[:frames].to("cpu", non_blocking=True) for output in bucket.outputs]
            done = self._computing.record_event()
        done.synchronize()
        return Scores(*(output.numpy().copy() for output in outputs))


def load_cuda_runner(bundle: Bundle, device: str) -> CudaRunner:
    """In half precision if that agrees with the plain network, otherwise in full."""
    torch.backends.cudnn.allow_tf32 = False  # no more exact than half precision
    try:
        check_parity(TorchRunner(bundle, device, half=True), bundle, GPU_TOLERANCE)
        half = True
    except InvalidBundle:
        half = False
    runner = CudaRunner(bundle, device, half=half)
    check_parity(runner, bundle, GPU_TOLERANCE)
    return runner
