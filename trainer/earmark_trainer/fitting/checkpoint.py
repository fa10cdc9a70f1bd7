"""A run's state on disk, which is whole whenever the run is killed."""

import io
import os
import pickle
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from earmark.errors import Unavailable
from earmark_trainer.fitting import distributed

State = dict[str, Any]
WORK_PER_SAVE = 20  # very short epochs skip saves, to spend a twentieth of the time on them at most


class Checkpoint:
    """`run` identifies everything that decides the result. Another run's file is ignored."""

    def __init__(self, path: Path | None, run: str) -> None:
        self._path = path if distributed.is_leader() else None
        self._run = run
        self._next_save = 0.0

    def load(self) -> State | None:
        saved = {}
        if self._path and self._path.exists():
            # If it is damaged, starting again gives the same result.
            with suppress(pickle.UnpicklingError, RuntimeError, EOFError, OSError):
                saved = torch.load(self._path, map_location="cpu", weights_only=True)
        state: State | None = saved["state"] if saved.get("run") == self._run else None
        return distributed.from_leader(state)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, state: State) -> None:
        if not self._path:
            return
        started = time.monotonic()
        # In memory first: PyTorch reports a failed write as an error of its own, without the cause.
        torch.save({"run": self._run, "state": state}, content := io.BytesIO())
        partial = self._path.with_name(f"{self._path.name}.{os.getpid()}.partial")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            raise Unavailable(
                f"A checkpoint cannot be written in {self._path.parent}: {error.strerror}. "
                "Make room there, and run the same command again to resume."
            ) from None
        self._next_save = started + (1 + WORK_PER_SAVE) * (time.monotonic() - started)
