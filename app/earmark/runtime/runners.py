"""Choosing a device, and loading a bundle on it. Only a GPU needs PyTorch."""

from ctypes import CDLL

from earmark.errors import Unavailable
from earmark.model.bundle import Bundle
from earmark.runtime.onnx.runner import CpuRunner
from earmark.runtime.parity import CPU_TOLERANCE, check_parity
from earmark.runtime.scoring import Runner

GPU_WORKERS = 2  # one call packs and copies its audio while the other's is computed


def resolve_device(setting: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:1` into a device that is present."""
    if setting == "cpu":
        return "cpu"
    gpus = _count_gpus()
    if setting == "auto":
        return "cuda:0" if gpus else "cpu"
    index = int(setting.partition(":")[2] or 0)
    if index >= gpus:
        raise Unavailable(
            f"EARMARK_DEVICE is {setting}, but PyTorch finds {gpus} GPU(s). Check the NVIDIA "
            "driver and that PyTorch is a CUDA build, or set EARMARK_DEVICE=cpu.",
            code="device_absent",
        )
    return f"cuda:{index}"


def _count_gpus() -> int:
    # Looking for the driver first spares a machine without one the import of PyTorch.
    for driver in ("libcuda.so.1", "nvcuda.dll"):
        try:
            CDLL(driver)
        except OSError:
            continue
        import torch

        return torch.cuda.device_count()
    return 0


def load_runner(bundle: Bundle, device: str) -> Runner:
    """A warm runner that agrees with the plain network. Raises `InvalidBundle` otherwise."""
    if device != "cpu":
        from earmark.runtime.torch.cuda import load_cuda_runner

        return load_cuda_runner(bundle, device)
    runner = CpuRunner(bundle)
    check_parity(runner, bundle, CPU_TOLERANCE)
    return runner
