import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.live.audio import loudness_bundle
from tests.support.registries import open_registry
from tests.support.server import EARMARK, eventually
from tests.support.services import kill_tree


class Listening:
    """A running `earmark listen --json`."""

    def __init__(self, folder, arguments, stack):
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [EARMARK, "listen", "--json", *map(str, arguments)]
            self.process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=out, stderr=err
            )
        stack.enter_context(self.process)
        stack.callback(kill_tree, self.process)

    @property
    def text(self):
        return self._out.read_text() + self._err.read_text()

    def reports(self, **wanted):
        reports = map(json.loads, self._out.read_text().split("\n")[:-1])
        return [report for report in reports if wanted.items() <= report.items()]

    def wait_for(self, count=1, **wanted):
        def found():
            assert self.process.poll() is None, self.text
            return self.reports(**wanted)[count - 1 :]

        return eventually(found)[0]

    def feed(self, data):
        self.process.stdin.write(data)

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0, self.text


@pytest.fixture(scope="session")
def bundle():
    return loudness_bundle()


@pytest.fixture
def home(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EARMARK_DEFAULT_MODEL", "noise")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with open_registry() as registry:
        registry.publish("noise", bundle)
    return tmp_path / "home"


@pytest.fixture
def listen(home, tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *arguments: Listening(tmp_path_factory.mktemp("listen"), arguments, stack)
