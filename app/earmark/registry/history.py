"""What follows from the history alone, and so has no table of its own."""

from typing import NamedTuple

import sqlalchemy as sa

from earmark.registry.records import Shadow
from earmark.registry.tables import history


class Replay(NamedTuple):
    # Each is a name, an alias, and a version that a rollback took off it and that is still off.
    rolled_back: set[tuple[str, str, int]]
    shadows: dict[str, dict[str, Shadow]]  # by name, and then by alias


def replay(connection: sa.Connection) -> Replay:
    found, canaries = Replay(set(), {}), {}
    columns = history.c["name", "alias", "action", "version", "previous", "share"]
    rows = connection.execute(sa.select(*columns).order_by(history.c.id))
    for name, alias, action, version, previous, share in rows:
        if action in ("promote", "rollback", "canary"):
            found.rolled_back.discard((name, alias, version))
        if action in ("promote", "rollback", "unalias", "end_shadow"):
            found.shadows.get(name, {}).pop(alias, None)
        match action:
            case "shadow":
                found.shadows.setdefault(name, {})[alias] = Shadow(version=version, share=share)
            case "canary":
                canaries[name, alias] = version
            case "end_canary":
                found.rolled_back.add((name, alias, canaries[name, alias]))
            case "rollback":
                found.rolled_back.add((name, alias, previous))
    return found
