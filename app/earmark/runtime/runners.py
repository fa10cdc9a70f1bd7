"""Choosing a device, and loading a bundle on it. Only a GPU needs PyTorch."""

import logging

from earmark.cores import has_gpu_driver
from earmark.errors import InvalidBundle, Unavailable
from earmark.model.bundle import Bundle
from earmark.model.int8 import Precision
from earmark.model.network import Network
from earmark.runtime.onnx.foreign import load_graph
from earmark.runtime.onnx.int8 import products_are_exact
from earmark.runtime.onnx.runner import CpuRunner
from earmark.runtime.parity import CPU_TOLERANCE, GPU_TOLERANCE, check_parity
from earmark.runtime.scoring import GPU_WORKERS, Runner

logger = logging.getLogger(__name__)


def resolve_device(setting: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:1` into a device that works."""
    if setting == "cpu" or (setting == "auto" and not has_gpu_driver()):
        return "cpu"
    device = f"cuda:{int(setting.partition(':')[2] or 0)}"
    if not (problem := _problem_with(device)):
        return device
    if setting == "auto":
        logger.warning("Using the CPU, since the GPU cannot be used: %s.", problem)
        return "cpu"
    raise Unavailable(
        f"EARMARK_DEVICE is {setting}, which cannot be used: {problem}. Check that the NVIDIA "
        "driver suits PyTorch's build of CUDA, or set EARMARK_DEVICE=cpu.",
        code="device_absent",
    )


def _problem_with(device: str) -> str | None:
    """A GPU can be listed and still be of no use to this build, so only a kernel tells."""
    if not has_gpu_driver():
        return "there is no NVIDIA driver"
    try:
        from earmark.runtime.torch.cuda import kernel_failure
    except (ImportError, OSError) as error:
        return f"PyTorch cannot be imported ({error})"
    return kernel_failure(device)


def load_runner(bundle: Bundle, device: str, precision: Precision = "auto") -> Runner:
    """A warm runner that agrees with the plain network. Raises `InvalidBundle` otherwise."""
    if not isinstance(bundle.manifest.network, Network):
        runner: Runner = load_graph(bundle.manifest, bundle.tensors, device)
    elif device != "cpu":
        from earmark.runtime.torch.cuda import load_cuda_runner

        runner = load_cuda_runner(bundle, device, GPU_WORKERS)
    elif precision == "auto" and (narrow := _in_8_bits(bundle)):
        return narrow
    else:
        runner = CpuRunner(bundle)
    check_parity(runner, bundle, CPU_TOLERANCE if runner.device == "cpu" else GPU_TOLERANCE)
    return runner


def _in_8_bits(bundle: Bundle) -> Runner | None:
    if not (bundle.manifest.int8 and products_are_exact()):
        return None
    runner = CpuRunner(bundle, bundle.manifest.int8)
    try:
        check_parity(runner, bundle, CPU_TOLERANCE)
    except InvalidBundle:
        logger.warning("Using float32, since int8 does not give the recorded answers on this CPU.")
        return None
    return runner
