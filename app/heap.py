"""Tuning the C allocator for work that takes and frees the same large blocks again and again."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3


def keep_freed_memory(up_to_bytes: int) -> None:
    """glibc hands such blocks back to the kernel, so each use would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (TRIM_THRESHOLD, MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, up_to_bytes)
