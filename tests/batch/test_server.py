import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.batch.test_local import DATED, NAMES, archive, classify, home
from tests.support.server import ADMIN_KEY, serve

__all__ = ["archive", "home"]


@pytest.fixture(scope="module")
def closed_server(home, tmp_path_factory):
    copy = shutil.copytree(home, tmp_path_factory.mktemp("closed") / "home")
    with serve(copy, default_model="pets", anonymous=False) as running:
        yield running


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("EARMARK_KEY", ADMIN_KEY)


@pytest.mark.parametrize("format", ["table", "json", "ndjson", "csv", "raven"])
def test_a_server_gives_what_this_machine_gives(closed_server, format):
    Path("in/bad.wav").write_text("not audio")
    Path("in/b.flac").write_bytes(Path("in/a.wav").read_bytes()[:20_000])
    arguments = "in", "--format", format, "--threshold", "0.9", "--threshold", "=dog:0.1"
    remote = classify(*arguments, "--url", closed_server.url, status=1)
    shutil.rmtree("home/unfinished")
    local = classify(*arguments, status=1)
    assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)
    assert NAMES[0] in remote.stdout


def test_options_travel(closed_server):
    options = "--no-frames --top-k 1 --overlap 0 --start-time 2026-05-01T05:30+02:00 --json"
    arguments = NAMES[0], *options.split()
    assert classify(*arguments, "--url", closed_server.url).stdout == classify(*arguments).stdout


@pytest.mark.parametrize("prefix", ["", 'Sør "A"; ', os.fsdecode(b"caf\xe9_")])
def test_a_start_time_in_a_name_travels(closed_server, prefix):
    shutil.copy(NAMES[0], prefix + DATED)
    arguments = prefix + DATED, "--json", "--timezone", "+02:00", "--exclude", "=dog"
    remote = classify(*arguments, "--url", closed_server.url).stdout
    assert remote == classify(*arguments).stdout
    assert '"start_time":"2026-05-01T05:30:00.000+02:00"' in remote


def test_what_would_fail_every_file_is_said_once(closed_server, monkeypatch):
    arguments = "in", "--url", closed_server.url
    assert classify(*arguments, "--label", "cow", status=1).stderr.count("no class 'cow'") == 1
    monkeypatch.delenv("EARMARK_KEY")
    assert classify(*arguments, status=1).stderr.count("EARMARK_KEY") == 1


@contextmanager
def proxy(server, trouble):
    """Passes requests on, but `trouble` may change the status and body of an upload's answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            sent = {name: self.headers.get(name, "") for name in ("authorization", "content-type")}
            real = server.client.request(self.command, self.path, content=body, headers=sent)
            status, answer = trouble(real.content) if body else (200, real.content)
            self.send_response_only(status)
            kind = "application/problem+json" if b"disk_full" in answer[:30] else None
            self.send_header("content-type", kind or real.headers["content-type"])
            self.send_header("retry-after", "0")
            self.end_headers()
            self.wfile.write(answer)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}"
        finally:
            front.shutdown()


def test_a_busy_server_is_asked_again(closed_server):
    statuses = [200, 503, 429]
    with proxy(closed_server, lambda body: (statuses.pop(), body)) as url:
        assert classify(NAMES[0], "--url", url).stdout == classify(NAMES[0]).stdout
    assert statuses == []
    with proxy(closed_server, lambda body: (429, b"")) as url:
        assert "answered 429" in classify(NAMES[0], "--url", url, status=1).stderr
    problem = b'{"code":"disk_full","detail":"The disk is full."}'
    with proxy(closed_server, lambda body: (503, problem)) as url:
        assert "The disk is full." in classify(NAMES[0], "--url", url, status=1).stderr


def test_a_route_is_not_a_server(closed_server):
    url = f"{closed_server.url}/classify"
    assert "Check that --url" in classify(NAMES[0], "--url", url, status=1).stderr


def test_the_admin_key_is_not_sent_just_to_classify(closed_server, monkeypatch):
    monkeypatch.delenv("EARMARK_KEY")
    monkeypatch.setenv("EARMARK_ADMIN_KEY", ADMIN_KEY)
    assert "needs a key" in classify(NAMES[0], "--url", closed_server.url, status=1).stderr


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (b'{"type":"summ', "did not finish its answer"),
        (b'{"type":"error","code":"duration_limit","detail":"Too long."}\n', "Too long."),
    ],
)
def test_half_an_answer_is_no_result(closed_server, ending, message):
    with proxy(closed_server, lambda body: (200, body.splitlines(True)[0] + ending)) as url:
        result = classify("in", "--json", "--url", url, status=1)
    assert (result.stdout, result.stderr.count(message)) == ("", 3)
