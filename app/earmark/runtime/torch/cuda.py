"""The GPU runner: the shared-trunk network in float32, on PyTorch's default stream."""

from collections.abc import Sequence

import torch

from earmark.errors import Unavailable
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Scores, Span
from earmark.runtime.torch.runner import TorchRunner

BATCH_SAMPLES = 2**21  # about two minutes
FFT_PLANS = 32  # each size of batch has one, in the GPU's memory; PyTorch would keep 4,096


def kernel_failure(device: str) -> str | None:
    """Why the device cannot run a kernel, if it cannot. Being full is not such a reason."""
    try:
        torch.ones(1, device=device).add(1).item()
    except torch.OutOfMemoryError:
        pass
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None


class CudaRunner(TorchRunner):
    def __init__(self, bundle: Bundle, device: str, workers: int) -> None:
        super().__init__(bundle, device, BATCH_SAMPLES)
        self.workers = workers

    def score(self, spans: Sequence[Span]) -> Scores:
        try:
            return super().score(spans)
        except RuntimeError as error:
            # Some errors are sticky: every later call of this process fails as well.
            if failure := kernel_failure(self.device):
                raise Unavailable(
                    f"{self.device} no longer works for this process: {failure}. Start it again.",
                    code="device_lost",
                ) from error
            raise


def load_cuda_runner(bundle: Bundle, device: str, workers: int) -> CudaRunner:
    torch.backends.cudnn.allow_tf32 = False  # it is no more exact than half precision
    torch.backends.cuda.cufft_plan_cache[device].max_size = FFT_PLANS
    return CudaRunner(bundle, device, workers)
