"""Tests start their own server with `serve`, or share the fixture `server`."""

import pytest

from benchmarks.server import ADMIN, ADMIN_KEY, EARMARK, eventually, serve

__all__ = ["ADMIN", "ADMIN_KEY", "EARMARK", "eventually", "serve"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With default settings. Leave its starter alone, and give models names of your own."""
    with serve(tmp_path_factory.mktemp("server")) as running:
        yield running
        assert [line for line in running.log() if "traceback" in line] == []
