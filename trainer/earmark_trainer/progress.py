"""How a job tells whoever runs it how it is going."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earmark_trainer.data.clips import Clips

Progress = Callable[[int, int], object]  # done, total

LISTED = 8


def quiet(done: int, total: int) -> None:
    """For callers that show no progress."""


class Watcher:
    """Shows nothing. The command line's draws bars."""

    def step(self, name: str) -> Progress:
        return quiet

    def found(self, layout: str, clips: "Clips") -> None:
        """Called once the dataset is decoded."""

    def warn(self, text: str) -> None:
        """Called before fitting, while stopping the job costs little."""


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more
