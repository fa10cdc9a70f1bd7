"""Earmark classifies environmental sound.

model = earmark.load("starter")
result = model.classify("dog.wav")
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from earmark.errors import EarmarkError, InvalidAudio, InvalidInput, LimitExceeded, NotFound

if TYPE_CHECKING:
    from earmark.classifier import Model, Stream
    from earmark.inference.results import Embeddings, Event, Frame, Result, Update
    from earmark.loading import load

__all__ = [
    "EarmarkError",
    "Embeddings",
    "Event",
    "Frame",
    "InvalidAudio",
    "InvalidInput",
    "LimitExceeded",
    "Model",
    "NotFound",
    "Result",
    "Stream",
    "Update",
    "load",
]

# ONNX Runtime reports its use to its maker, unless told not to before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Names are imported on first use, so that `import earmark` and `--help` are quick."""
        if name not in __all__:
            raise AttributeError(f"module 'earmark' has no attribute {name!r}")
        home = {"load": "loading", "Model": "classifier", "Stream": "classifier"}
        return getattr(import_module(f"earmark.{home.get(name, 'inference.results')}"), name)

    def __dir__() -> list[str]:
        return __all__
