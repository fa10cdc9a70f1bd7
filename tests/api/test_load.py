"""Limits, ill-mannered clients, and starting and stopping."""

import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.clients import CLIP, answer, begin, problem, publish, receive, stream
from tests.support.registries import tiny_bundle
from tests.support.server import EARMARK, eventually, serve
from tests.support.sounds import sound, written

MEGABYTE = 1 << 20


def tone(seconds, level=0.25):
    """A small file that takes long to classify."""
    return written(np.full(seconds * 8000, level, np.float32), "FLAC", rate=8000)


@pytest.fixture(scope="module")
def hour():
    return tone(3600)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_requests": 2, "max_streams": 1, "max_upload_bytes": "8MiB", "max_seconds": 600}
    with serve(tmp_path_factory.mktemp("small"), **limits) as server:
        publish(server, "tiny", tiny_bundle())
        yield server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("impatient"), stall_seconds=0.5) as server:
        publish(server, "tiny", tiny_bundle(labels=("a" * 200, "b" * 200)))
        yield server


def is_idle(server):
    busy = server.metric("earmark_in_flight") + server.metric("earmark_queue_depth")
    return not busy and not server.temporary_files()


def test_past_capacity_uploads_are_refused_while_probes_answer(small):
    with begin(small, len(CLIP)) as first, begin(small, len(CLIP)):
        eventually(lambda: small.metric("earmark_in_flight", kind="requests") == 2)
        with begin(small, len(CLIP)) as third:
            refusal = answer(third)
        assert "EARMARK_MAX_REQUESTS" in problem(refusal, 429, "overloaded")
        assert refusal.headers["retry-after"] == "1"
        assert small.client.get("/readyz").is_success and small.client.get("/healthz").is_success
        first.sendall(CLIP)
        assert answer(first).status_code == 200
    eventually(lambda: is_idle(small))


def test_streams_have_limits_too(small):
    with stream(small, "sample_rate=1000") as live:
        with pytest.raises(InvalidStatus, match="429"):
            stream(small).__enter__()
        live.send(bytes(2 * 1000 * 601))
        assert receive(live)["code"] == "duration_limit"


def test_a_large_upload_is_refused_by_its_header_or_as_it_passes_the_limit(small):
    with begin(small, 9 * MEGABYTE) as connection:
        assert "8,388,608" in problem(answer(connection), 413, "upload_limit")
    with begin(small, None, (b"100000\r\n" + bytes(MEGABYTE) + b"\r\n") * 9) as endless:
        assert "EARMARK_MAX_UPLOAD_BYTES" in problem(answer(endless), 413, "upload_limit")
    for size, status in [(8 * MEGABYTE, 422), (8 * MEGABYTE + 1, 413)]:  # the form is not counted
        assert small.client.post("/classify", files={"file": b"x" * size}).status_code == status
    eventually(lambda: is_idle(small))


def test_a_small_file_that_decodes_to_a_huge_one_is_refused(small, hour):
    assert len(hour) < MEGABYTE
    assert "600 seconds" in problem(
        small.client.post("/classify?model=tiny", content=hour), 413, "duration_limit"
    )


def test_ndjson_that_has_begun_ends_in_an_error_line(small):
    joined = written(sound(500, 4000), rate=4000) * 2  # no header says how long they are together
    response = small.client.post("/classify?format=ndjson&overlap=0.9&model=tiny", content=joined)
    lines = [json.loads(line) for line in response.iter_lines()]
    assert (response.status_code, lines[0]["type"]) == (200, "frame")
    assert lines[-1].items() >= {"type": "error", "code": "duration_limit"}.items()


def test_the_floor_on_free_disk_spares_small_uploads(tmp_path):
    with serve(tmp_path, min_free_disk_bytes="1EB") as server:
        assert server.client.post("/classify", content=CLIP).is_success
        for body in (bytes(5 * MEGABYTE), iter([bytes(5 * MEGABYTE)]), tone(600, level=0)):
            response = server.client.post("/classify?overlap=0", content=body)
            assert "EARMARK_MIN_FREE_DISK_BYTES" in problem(response, 503, "disk_full")
            assert response.headers["retry-after"]


def test_leaving_during_the_upload_frees_the_slot_and_the_file(server):
    with begin(server, 100 * MEGABYTE, bytes(5 * MEGABYTE)):
        eventually(server.temporary_files)
        assert list(server.temporary.iterdir()) == []  # a crash would leave nothing either
    eventually(lambda: is_idle(server))


@pytest.mark.parametrize("format", ["json", "ndjson"])
def test_leaving_stops_the_work_and_short_clips_pass_meanwhile(server, hour, format):
    def frames():
        return server.metric("earmark_batch_frames_sum")

    before = frames()
    with begin(server, len(hour), hour, f"/classify?format={format}&overlap=0.9") as connection:
        eventually(lambda: frames() > before)
        if format == "ndjson":
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert server.client.post("/classify", content=CLIP).is_success
    eventually(lambda: is_idle(server))
    assert frames() - before < 9000  # it has twice as many


def test_a_stalled_upload_is_refused(impatient):
    with begin(impatient, 100 * MEGABYTE, bytes(5 * MEGABYTE)) as connection:
        assert "EARMARK_STALL_SECONDS" in problem(answer(connection), 408, "stalled")
        eventually(lambda: is_idle(impatient))


def test_a_client_that_stops_reading_is_cut_off(impatient, hour):
    def peers():
        return [each.raddr for each in impatient.process.net_connections("tcp")]

    path = "/classify?format=ndjson&overlap=0.9&model=tiny"
    with begin(impatient, len(hour), hour, path) as connection:
        eventually(lambda: impatient.metric("earmark_requests_total", model="tiny"))
        assert impatient.metric("earmark_requests_total", model="tiny", status="200") == 0
        eventually(lambda: connection.getsockname() not in peers())
        eventually(lambda: is_idle(impatient))


def test_a_silent_stream_is_closed(impatient):
    with stream(impatient) as live:
        assert receive(live)["code"] == "stalled"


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
