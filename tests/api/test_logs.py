import errno
import json
import os
from types import SimpleNamespace

import pytest

from earmark.api import logs
from tests.support.server import eventually


@pytest.mark.parametrize("room", [0, 10])
def test_the_log_goes_on_after_a_write_fails_and_says_what_was_lost(monkeypatch, room):
    disk = SimpleNamespace(written=b"", room=room, has_failed=False)

    def write(_, data):
        if not (data := data[: disk.room]):
            disk.room, disk.has_failed = 10_000, True
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        disk.written, disk.room = disk.written + data, disk.room - len(data)
        return len(data)

    monkeypatch.setattr(logs, "os", SimpleNamespace(write=write))
    monkeypatch.setattr("sys.stderr.isatty", lambda: False)
    with logs.Log("info") as log:
        log.request({"path": "/lost"})
        eventually(lambda: disk.has_failed)
        log.request({"path": "/not-unicode-\udcff"})
        log.request({"path": "/kept"})
    *cut, note, odd, kept = disk.written.splitlines()
    assert len(cut) == bool(room)
    assert json.loads(note)["message"].startswith("1 lines of the log")
    assert "not-unicode" in json.loads(odd)["path"] and json.loads(kept)["path"] == "/kept"
