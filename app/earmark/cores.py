"""How much of the machine this process may really use."""

import math
import os
from contextlib import suppress
from ctypes import CDLL
from pathlib import Path


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may run on, capped by its container's CPU quota."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if (cgroup / names[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def usable_memory_bytes(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The machine's memory, capped by its container's limit."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in (cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes"):  # v2, v1
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            return min(memory, int(limit))
    return memory


def has_gpu_driver() -> bool:
    """Looking for it first spares a machine without one the import of PyTorch."""
    for driver in ("libcuda.so.1", "nvcuda.dll"):
        with suppress(OSError):
            return bool(CDLL(driver))
    return False
