"""Training on several devices or machines, started by `torchrun`. Alone, all of this is a no-op."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TypeVar

import torch
import torch.distributed as dist

from earmark.runtime.runners import resolve_device

T = TypeVar("T")


@contextmanager
def joined(device: str) -> Iterator[str]:
    """Join the other ranks, if `torchrun` started this process. Gives this rank's device."""
    if not dist.is_torchelastic_launched():
        yield device
        return
    if device != "cpu":
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    # PyTorch imports this on its own later, and it would then hold on to the group as a default
    # argument. The group's threads would never end, and could abort the interpreter's exit.
    import_module("torch.distributed.nn")
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_leader() -> bool:
    """The one rank that reports, saves and publishes."""
    return rank() == 0


def from_leader(value: T) -> T:
    """The leader's value, on every rank."""
    box = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]
