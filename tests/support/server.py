"""Tests start their own server with `serve`, or share the fixture `server`."""

from functools import partial

import pytest

from benchmarks import server as real
from benchmarks.server import ADMIN, ADMIN_KEY, EARMARK, eventually

__all__ = ["ADMIN", "ADMIN_KEY", "EARMARK", "eventually", "serve"]

serve = partial(real.serve, workers=1)  # whatever the machine


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With default settings. Leave its starter alone, and give models names of your own."""
    with serve(tmp_path_factory.mktemp("server")) as running:
        yield running
        assert [line for line in running.log() if "traceback" in line] == []
