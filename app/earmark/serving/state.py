"""What a pool of models holds, as plain data that passes between processes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Placement(NamedTuple):
    device: str
    precision: Literal["float32", "int8"]


class PoolState(NamedTuple):
    registry_up: bool
    loaded: dict[tuple[str, int], Placement]  # by each version's name and number
    failures: dict[tuple[str, int], str]  # why a version that is wanted is not loaded

    @classmethod
    def join(cls, states: Sequence["PoolState"]) -> "PoolState":
        """Several workers' as one server's."""
        return cls(
            all(state.registry_up for state in states),
            dict(sorted(item for state in states for item in state.loaded.items())),
            dict(sorted(item for state in states for item in state.failures.items())),
        )
