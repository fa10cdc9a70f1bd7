"""Starting, stopping, and several workers."""

import os
import shutil
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.support.clients import CLIP, answer, begin, problem
from tests.support.server import EARMARK, eventually, serve


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def test_sigterm_finishes_requests_in_flight(tmp_path):
    with serve(tmp_path) as server, begin(server, len(CLIP), CLIP[:1000]) as connection:
        eventually(lambda: server.metric("earmark_in_flight"))
        assert not any("torch" in region.path for region in server.process.memory_maps())
        server.process.terminate()
        eventually(lambda: not is_listening(server))
        connection.sendall(CLIP[1000:])
        assert answer(connection).json()["audio"]["duration"] == 5
        assert server.process.wait(60) == 0
        assert server.log()[-1].items() >= {"path": "/classify", "status": 200}.items()


def test_a_request_that_outlasts_the_drain_is_told_to_try_again(tmp_path):
    with serve(tmp_path, drain_seconds=1) as server, begin(server, len(CLIP)) as connection:
        eventually(lambda: server.metric("earmark_in_flight"))
        server.process.terminate()
        problem(answer(connection), 503, "stopping")
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log_path.read_text()


def test_workers_share_their_metrics_and_end_with_their_supervisor(tmp_path):
    with serve(tmp_path, workers=2) as server, ExitStack() as stack:
        eventually(lambda: server.log_path.read_text().count("Loaded starter") == 2)
        workers = [child for child in server.process.children() if child.net_connections("tcp")]

        for worker in workers:  # neither a full TMPDIR nor its cleaner can touch them
            mapped = [region.path for region in worker.memory_maps()]
            assert not any(path.startswith(str(server.temporary)) for path in mapped)
        shutil.rmtree(server.temporary)

        def ask(_):
            with begin(server, len(CLIP), CLIP) as connection:
                return answer(connection).status_code

        for resting in workers:  # so that each certainly answers some
            resting.suspend()
            try:
                with ThreadPoolExecutor(5) as threads:
                    assert set(threads.map(ask, range(10))) == {200}
            finally:
                resting.resume()
        eventually(lambda: server.metric("earmark_requests_total", route="/classify") == 20)
        assert server.metric("earmark_audio_seconds_total") == 100

        stack.enter_context(begin(server, len(CLIP)))
        eventually(lambda: server.metric("earmark_in_flight") == 1)
        server.client.headers["Connection"] = "close"
        server.client.get("/healthz")
        for worker in workers:
            worker.kill()
        psutil.wait_procs(workers, 60)
        assert server.metric("earmark_in_flight") == 0  # answered by a replacement
        assert server.metric("earmark_audio_seconds_total") == 100
        eventually(lambda: server.log_path.read_text().count("the signal 'Killed'") == 2)

        server.process.kill()
        eventually(lambda: not is_listening(server))


def test_a_missing_default_model_is_alive_but_not_ready(tmp_path):
    with serve(tmp_path, default_model="birds", ready=False) as server:
        assert "birds" in problem(server.client.get("/readyz"), 503, "model_unavailable")
        assert server.client.post("/classify?model=starter", content=CLIP).is_success


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({}, "Address already in use"),
        ({"EARMARK_DEVICE": "cuda:99"}, "EARMARK_DEVICE"),
        ({"EARMARK_MAX_REQUESTS": "0"}, "EARMARK_MAX_REQUESTS"),
    ],
)
def test_a_server_that_cannot_start_says_why(server, setting, cause):
    command = [EARMARK, "serve", "--port", "0" if setting else str(server.port)]
    ended = subprocess.run(command, env=os.environ | setting, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1), ended.stderr
    assert cause in ended.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_a_newer_schema_stops_the_server_with_its_reason(tmp_path, workers):
    with serve(tmp_path, workers=workers) as server:
        with closing(sqlite3.connect(next(tmp_path.glob("*.db")), timeout=60)) as database:
            database.executescript("UPDATE alembic_version SET version_num = '9999'")
        assert server.process.wait(120) == 1
        last = server.log_path.read_text().splitlines()[-1]
        assert last.startswith("Error: ") and "schema" in last
        assert "Traceback" not in server.log_path.read_text()
