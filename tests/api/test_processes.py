"""Starting, stopping, and several workers."""

import errno
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import numpy as np
import psutil
import pytest

from earmark.api.connections import STUCK_SECONDS
from earmark.api.server import default_workers
from earmark.cores import usable_memory_bytes
from earmark.errors import Unavailable
from earmark.serving.shared import Shared
from earmark.settings import Settings
from tests.support.clients import CLIP, answer, begin, problem, publish
from tests.support.registries import tiny_bundle
from tests.support.server import ADMIN, EARMARK, eventually, serve
from tests.support.sounds import written

LONG = written(np.full(6 * 3600 * 1000, 0.25, np.float32), "FLAC", rate=1000)
SLOW_PATH = "/classify?overlap=0.9"


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def workers_of(server):
    return [each for each in server.process.children() if "spawn_main" in each.cmdline()[-2]]


def worker_with(server, connection):
    def has_it(worker):
        return connection.getsockname() in [each.raddr for each in worker.net_connections("tcp")]

    return eventually(lambda: next(filter(has_it, workers_of(server)), None))


@pytest.mark.parametrize(
    ("device", "cores", "gigabytes", "workers"),
    [
        ("auto", 4, 16, 4),
        ("cpu", 8, 3.9, 3),
        ("cpu", 2, 0.5, 1),
        ("cpu", 192, 512, 16),
        ("cuda:0", 16, 64, 1),
    ],
)
def test_the_workers_suit_the_machine(monkeypatch, device, cores, gigabytes, workers):
    monkeypatch.setattr("earmark.api.server.usable_cores", lambda: cores)
    monkeypatch.setattr("earmark.api.server.usable_memory_bytes", lambda: int(gigabytes * 2**30))
    assert default_workers(device) == workers


def test_a_containers_limit_on_memory_counts(tmp_path):
    for limit, usable in [("max", psutil.virtual_memory().total), ("1000", 1000)]:
        (tmp_path / "memory.max").write_text(f"{limit}\n")
        assert usable_memory_bytes(tmp_path) == usable


@pytest.mark.parametrize(
    ("workers", "number"), [(1, signal.SIGTERM), (2, signal.SIGTERM), (2, signal.SIGINT)]
)
def test_a_signal_finishes_requests_in_flight(tmp_path, workers, number):
    with (
        serve(tmp_path, workers=workers) as server,
        begin(server, len(CLIP), CLIP[:1000]) as connection,
    ):
        eventually(lambda: server.metric("earmark_in_flight"))
        processes = [server.process, *workers_of(server)]
        assert not any("torch" in r.path for each in processes for r in each.memory_maps())
        server.process.send_signal(number)
        eventually(lambda: not is_listening(server))
        for worker in processes[1:] if number == signal.SIGINT else []:
            with suppress(psutil.NoSuchProcess):  # Ctrl-C reaches them too, perhaps later
                worker.send_signal(number)
        connection.sendall(CLIP[1000:])
        assert answer(connection).json()["audio"]["duration"] == 5
        assert server.process.wait(60) == 0
        assert {"path": "/classify", "status": 200}.items() <= next(
            line for line in reversed(server.log()) if line["message"] == "request"
        ).items()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("pair"), workers=2, max_requests=3) as server:
        yield server


@contextmanager
def client_of_each(server):
    with ExitStack() as stack:
        clients = {}
        while len(clients) < 2:
            client = stack.enter_context(httpx.Client(base_url=server.url, timeout=120))
            stream = client.get("/healthz").extensions["network_stream"]
            clients[worker_with(server, stream.get_extra_info("socket"))] = client
        yield list(clients.values())


def test_connections_are_spread_evenly(pair):
    with ExitStack() as stack:
        for _ in range(9):  # beside the fixture's own
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", pair.port)))
            worker_with(pair, connection)
        assert [len(worker.net_connections("tcp")) for worker in workers_of(pair)] == [5, 5]


def test_the_limit_and_its_fairness_hold_across_workers(pair):
    with client_of_each(pair) as clients:
        for client in clients:
            with ExitStack() as stack:
                held = []
                while len(held) < 3:
                    held.append(stack.enter_context(begin(pair, len(LONG), LONG, SLOW_PATH)))
                    eventually(lambda held=held: pair.metric("earmark_in_flight") == len(held))
                assert pair.metric("earmark_slots", kind="requests") == 3
                problem(client.post("/classify", content=CLIP), 429, "overloaded")
                assert client.post("/classify", content=CLIP, headers=ADMIN).is_success
                assert "share" in problem(answer(held[-1]), 429, "overloaded")
            eventually(lambda: not pair.metric("earmark_in_flight"))


def test_every_worker_has_followed_a_change_once_it_is_answered(pair):
    with client_of_each(pair) as (first, second):
        for seed in range(3):
            version = publish(pair, "birds", tiny_bundle(seed=seed))["version"]
            promotion = {"version": version, "force": True}
            first.post("/admin/models/birds/promote", json=promotion, headers=ADMIN)
            result = second.post("/classify?model=birds", content=CLIP).json()
            assert result["model"]["version"] == version
        loaded = first.get("/status").json()["loaded"]  # only the other worker has it
        assert ("birds", 3) in [(each["name"], each["version"]) for each in loaded]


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
        workers = workers_of(server)
        assert len(workers) == 2

        for worker in workers:  # neither a full TMPDIR nor its cleaner can touch them
            mapped = [region.path for region in worker.memory_maps()]
            assert not any(path.startswith(str(server.temporary)) for path in mapped)
        shutil.rmtree(server.temporary)

        with client_of_each(server) as clients:
            for client in clients * 10:
                assert client.post("/classify", content=CLIP).is_success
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


def test_a_stuck_worker_gets_no_more_connections(pair):
    stuck = workers_of(pair)[0]
    stuck.suspend()
    try:
        time.sleep(STUCK_SECONDS)
        with ExitStack() as stack:
            for _ in range(9):
                assert answer(stack.enter_context(begin(pair, len(CLIP), CLIP))).is_success
    finally:
        stuck.resume()


def test_a_hung_worker_does_not_keep_the_server_from_stopping(tmp_path):
    with serve(tmp_path, workers=2, drain_seconds=1) as server:
        hung = workers_of(server)[0]
        hung.suspend()
        try:
            server.process.terminate()
            assert server.process.wait(60) == 0
            assert not hung.is_running()
        finally:
            with suppress(psutil.NoSuchProcess):
                hung.kill()


def test_a_worker_that_cannot_load_the_default_model_gets_no_connections(tmp_path):
    with serve(tmp_path, workers=2) as server:
        eventually(lambda: server.log_path.read_text().count("Loaded starter") == 2)
        next(tmp_path.rglob("*.zip")).unlink()
        workers_of(server)[0].kill()
        url = f"{server.url}/status"
        eventually(lambda: "will be replaced" in server.log_path.read_text())
        eventually(lambda: httpx.get(url, timeout=120).json()["failures"])
        with ExitStack() as stack:
            for _ in range(9):
                assert answer(stack.enter_context(begin(server, len(CLIP), CLIP))).is_success


def test_a_machine_without_shared_memory_is_told_what_to_do(monkeypatch):
    def read_only(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr("earmark.serving.shared.RawArray", read_only)
    with pytest.raises(Unavailable, match=r"Read-only.*--workers 1"):
        Shared(Settings(), workers=2)
    assert len(Shared(Settings()).workers) == 1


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
