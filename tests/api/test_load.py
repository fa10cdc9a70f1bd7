"""Limits, and ill-mannered clients."""

import json
import select
import socket
from contextlib import ExitStack

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.bundles import make_bundle
from earmark.serving.jobs import OPEN_RECORDINGS
from tests.support.clients import CLIP, answer, begin, problem, publish, receive, stream
from tests.support.registries import tiny_bundle
from tests.support.server import ADMIN, eventually, serve
from tests.support.sounds import sound, written

MEGABYTE = 1 << 20


def tone(seconds, level=0.25):
    """A small file that takes long to classify."""
    return written(np.full(seconds * 8000, level, np.float32), "FLAC", rate=8000)


@pytest.fixture(scope="module")
def hour():
    return tone(3600)


@pytest.fixture(scope="module")
def slow():
    """For the model `slow`, it outlasts any test."""
    return tone(590)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_requests": 2, "max_streams": 1, "max_upload_bytes": "8MiB", "max_seconds": 600}
    with serve(tmp_path_factory.mktemp("small"), **limits) as server:
        publish(server, "tiny", tiny_bundle())
        publish(server, "slow", make_bundle("m18", frame_seconds=2))
        yield server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("impatient"), stall_seconds=0.5) as server:
        publish(server, "tiny", tiny_bundle(labels=("a" * 200, "b" * 200)))
        yield server


def is_idle(server):
    busy = server.metric("earmark_in_flight") + server.metric("earmark_queue_depth")
    return not busy and not server.temporary_files()


def test_past_capacity_uploads_are_refused_while_probes_answer(small, slow):
    path = "/classify?overlap=0.9&model=slow"
    with begin(small, len(slow), slow, path), begin(small, len(slow), slow, path):
        eventually(lambda: small.metric("earmark_in_flight", kind="requests") == 2)
        with begin(small, len(CLIP)) as third:
            refusal = answer(third)
        assert "EARMARK_MAX_REQUESTS" in problem(refusal, 429, "overloaded")
        assert refusal.headers["retry-after"] == "1"
        assert small.client.get("/readyz").is_success and small.client.get("/healthz").is_success
    eventually(lambda: is_idle(small))


def test_a_key_gets_its_share_of_the_slots_from_a_client_that_has_them_all(small, slow):
    path = "/classify?overlap=0.9&model=slow"
    with begin(small, len(slow), slow, path):
        eventually(lambda: small.metric("earmark_in_flight") == 1)
        with begin(small, len(slow), slow, path) as newest:
            eventually(lambda: small.metric("earmark_in_flight") == 2)
            assert small.client.post("/classify", content=CLIP, headers=ADMIN).is_success
            assert "share" in problem(answer(newest), 429, "overloaded")
    eventually(lambda: is_idle(small))


def test_uploads_that_trickle_give_way_even_to_their_own_address(small):
    with begin(small, len(CLIP)) as first, begin(small, len(CLIP)) as second:
        eventually(lambda: small.metric("earmark_in_flight") == 2)

        def trickle_then_ask():
            first.send(b"R")
            second.send(b"R")
            return small.client.post("/classify", content=CLIP).is_success

        eventually(trickle_then_ask)
        (loser,), _, _ = select.select([first, second], [], [], 60)
        assert "too slow" in problem(answer(loser), 429, "overloaded")
    eventually(lambda: is_idle(small))


def test_streams_on_many_versions_keep_no_more_in_memory_than_the_limit(tmp_path):
    with serve(tmp_path, max_models=3) as server, ExitStack() as stack:
        for seed in range(4):
            publish(server, "many", tiny_bundle(seed=seed))
        streams = [
            stack.enter_context(stream(server, f"sample_rate=8000&model=many:{n}")) for n in "12"
        ]
        with pytest.raises(InvalidStatus) as refusal:
            stream(server, "sample_rate=8000&model=many:3").__enter__()
        assert b"EARMARK_MAX_MODELS" in refusal.value.response.body
        assert server.client.post("/classify?model=many:4", content=CLIP).is_success
        eventually(lambda: len(server.client.get("/status").json()["loaded"]) == 3)

        stack.enter_context(
            stream(server, "sample_rate=8000&model=many:3", additional_headers=ADMIN)
        )
        assert receive(streams[1])["code"] == "overloaded"
        streams[0].send(bytes(16000))
        assert receive(streams[0])["type"] == "frame"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def test_a_large_head_is_refused(server):
    response = server.client.get("/healthz", headers={"X-Large": "x" * 66_000})
    assert "65,536" in problem(response, 431, "header_limit")
    assert server.client.get("/healthz", headers={"X-Large": "x" * 60_000}).is_success


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"x"),
        (b"GET / HTTP/1.1\r\nX: ", b"x"),
        (b"GET / HTTP/1.1\r\n", b"X: x\r\n"),
        (b"POST /classify HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: ", b"x"),
        (b"", b"GET /healthz HTTP/1.1\r\n\r\n"),
    ],
    ids=["URL", "header", "headers", "trailer", "pipelined requests"],
)
def test_an_endless_head_is_cut_off(server, start, filler):
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(start + filler * (32 * MEGABYTE // len(filler)))


@pytest.mark.parametrize("earlier", [b"", b"GET /healthz HTTP/1.1\r\n\r\n"])
@pytest.mark.parametrize(("start", "filler"), [(b"GET / HTTP/1.1\r\nX: ", b"x"), (b"", b"\r\n")])
def test_a_head_that_trickles_is_cut_off(impatient, earlier, start, filler):
    with connect(impatient) as connection:
        if earlier:
            connection.sendall(earlier)
            assert answer(connection).is_success
        connection.sendall(start)

        def trickle():
            try:
                connection.sendall(filler)
            except ConnectionError:
                return True

        eventually(trickle, 30)


def test_an_unfinished_head_is_told_why_and_a_silent_connection_is_closed(impatient):
    with connect(impatient) as unfinished, connect(impatient) as silent:
        unfinished.sendall(b"GET / HTTP/1.1\r\n")
        assert "EARMARK_STALL_SECONDS" in problem(answer(unfinished), 408, "stalled")
        assert silent.recv(1) == b""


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


def test_more_long_recordings_than_may_be_open_are_all_answered_alike(server):
    publish(server, "quick", tiny_bundle())
    data = tone(200)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(begin(server, len(data), data[:-1], "/classify?model=quick"))
            for _ in range(OPEN_RECORDINGS + 10)
        ]
        for connection in connections:
            connection.sendall(data[-1:])
        (body,) = {answer(connection).content for connection in connections}
    assert json.loads(body)["audio"]["duration"] == 200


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
