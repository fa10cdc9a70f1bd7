"""From a reference, or the path of a bundle, to a model that is ready to classify."""

import os
from pathlib import Path
from typing import NamedTuple

from earmark.audio.folders import stamp
from earmark.audio.limits import AudioLimits
from earmark.classifier import Model
from earmark.errors import NotFound
from earmark.inference.results import ModelId
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.int8 import Precision
from earmark.registry.names import REFERENCE
from earmark.runtime.runners import load_runner, resolve_device
from earmark.settings import Settings


class StoredModel(NamedTuple):
    """A model that is not on a device yet. It can be sent to another process."""

    id: ModelId
    bundle: Bundle
    source: str  # differs for every other bundle
    limits: AudioLimits
    precision: Precision

    @property
    def stamp(self) -> str:
        """Differs wherever the answers may."""
        return f"{self.source} {self.precision}"

    def load(self, device: str, cores: int | None = None) -> Model:
        runner = load_runner(self.bundle, resolve_device(device), self.precision)
        runner.workers = min(runner.workers, cores or runner.workers)
        return Model(self.bundle, runner, self.id, self.limits)


def load(reference: str | os.PathLike[str] | None = None, *, device: str | None = None) -> Model:
    """Load a registered version (`birds`, `birds@staging`, `birds:3`) or an exported bundle.

    The reference defaults to `EARMARK_DEFAULT_MODEL`, and the device to `EARMARK_DEVICE`.
    """
    settings = Settings(**({"device": device} if device else {}))
    return find_model(reference, settings).load(settings.device)


def find_model(reference: str | os.PathLike[str] | None, settings: Settings) -> StoredModel:
    """A bare word is a model's name, even beside a dataset's folder of the same name."""
    reference = settings.default_model if reference is None else reference
    is_name = isinstance(reference, str) and REFERENCE.fullmatch(reference.strip())
    if is_name and not os.fspath(reference).lower().endswith(".zip"):
        from earmark.registry.reading import read_version  # slow to import

        version, bundle = read_version(settings, os.fspath(reference))
        id = ModelId(version.name, version.version)
        return StoredModel(id, bundle, version.digest, settings.audio_limits, settings.precision)
    path = Path(reference).expanduser()
    if not path.exists():
        raise NotFound(
            f"{str(path)[:200]!r} is neither a bundle's path nor a reference such as birds, "
            "birds@staging or birds:3.",
            code="model_not_found",
        )
    if path.is_dir():
        name, bundle, files = path.resolve().name, archive.read_folder(path), [*path.iterdir()]
    else:
        with path.open("rb") as file:
            name, bundle, files = path.stem, archive.read_zip(file), [path]
    stamps = " ".join(sorted(stamp(each.stat()) for each in files))
    return StoredModel(ModelId(name, 0), bundle, stamps, settings.audio_limits, settings.precision)
