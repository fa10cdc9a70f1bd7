"""From a reference, or the path of a bundle, to a model that is ready to classify."""

import os
from pathlib import Path

from earmark.classifier import Model
from earmark.errors import NotFound
from earmark.inference.results import ModelId
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.registry.names import REFERENCE
from earmark.runtime.runners import load_runner, resolve_device
from earmark.settings import Settings


def load(reference: str | os.PathLike[str] | None = None, *, device: str | None = None) -> Model:
    """Load a registered version (`birds`, `birds@staging`, `birds:3`) or an exported bundle.

    The reference defaults to `EARMARK_DEFAULT_MODEL`, and the device to `EARMARK_DEVICE`.
    """
    settings = Settings(**({"device": device} if device else {}))
    id, bundle = find_bundle(settings.default_model if reference is None else reference, settings)
    runner = load_runner(bundle, resolve_device(settings.device))
    return Model(bundle, runner, id, settings.audio_limits)


def find_bundle(reference: str | os.PathLike[str], settings: Settings) -> tuple[ModelId, Bundle]:
    """A bare word is a model's name, even beside a dataset's folder of the same name."""
    is_name = isinstance(reference, str) and REFERENCE.fullmatch(reference.strip())
    if is_name and not os.fspath(reference).lower().endswith(".zip"):
        from earmark.registry.registry import Registry  # slow to import

        with Registry.open(settings) as registry:
            version = registry.resolve(os.fspath(reference))
            return ModelId(version.name, version.version), registry.bundle(version)
    path = Path(reference).expanduser()
    if not path.exists():
        raise NotFound(
            f"{str(path)[:200]!r} is neither a bundle's path nor a reference such as birds, "
            "birds@staging or birds:3.",
            code="model_not_found",
        )
    if path.is_dir():
        return ModelId(path.resolve().name, 0), archive.read_folder(path)
    with path.open("rb") as file:
        return ModelId(path.stem, 0), archive.read_zip(file)
