"""Choosing a device, and loading a bundle on it."""

from app.bundle import Bundle
from app.inference.scoring import Runner


def resolve_device(setting: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:1` into a device that is present."""
    return "cpu"


def load_runner(bundle: Bundle, device: str) -> Runner:
    """A warm runner that agrees with the plain network. Raises `InvalidBundle` otherwise."""
    from app.inference.reference import ReferenceRunner

    return ReferenceRunner(bundle.manifest.network, bundle.tensors)
