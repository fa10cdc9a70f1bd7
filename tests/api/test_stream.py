import json
from contextlib import ExitStack

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.support.clients import finish, publish, receive, stream
from tests.support.registries import tiny_bundle
from tests.support.server import ADMIN, eventually
from tests.support.sounds import pcm, sound, written


def of_type(lines, kind):
    return [line for line in lines if line["type"] == kind]


@pytest.mark.parametrize(
    ("rate", "encoding", "size"),
    [(16000, "s16le", 641), (48000, "f32le", 4099), (44100, "s16le", 1 << 21)],
)
def test_a_stream_equals_the_upload(server, rate, encoding, size):
    samples = sound(20.3, rate)
    data = pcm(samples) if encoding == "s16le" else samples.tobytes()
    options = "overlap=0.75&threshold=0.05&top_k=0"
    with stream(server, f"sample_rate={rate}&encoding={encoding}&{options}", max_queue=None) as ws:
        for start in range(0, len(data), size):
            ws.send(data[start : start + size])
        live = finish(ws)
    body = written(samples, rate=rate)
    uploaded = server.client.post(f"/classify?format=ndjson&{options}", content=body).iter_lines()
    uploaded = [json.loads(line) for line in uploaded]
    assert live[-1]["type"] == "summary"
    for kind in ("frame", "event", "summary"):
        assert of_type(live, kind)
        for ours, theirs in zip(of_type(live, kind), of_type(uploaded, kind), strict=True):
            for name in theirs.keys() & {"probabilities", "probability"}:
                theirs[name] = pytest.approx(theirs[name], abs=1e-4)
            assert ours == theirs


def test_a_frame_leaves_with_its_last_sample_and_its_version_stays(server):
    for seed in (1, 2):
        publish(server, "live", tiny_bundle(seed=seed))  # frames of 0.5 s at 8 kHz, half shared
    data = pcm(sound(3, 8000))
    with stream(server, "sample_rate=8000&model=live") as socket:
        socket.send(data[:4000])
        server.client.post("/admin/models/live/promote", json={"version": 2}, headers=ADMIN)
        for end in range(8000, len(data), 4000):
            socket.send(data[end - 4000 : end - 1])
            socket.send(data[end - 1 : end])
            while (line := receive(socket))["type"] != "frame":
                pass
            assert line["end"] == end / 16000
        assert finish(socket)[-1]["model"] == {"name": "live", "version": 1}


def test_idle_streams_hold_no_threads_and_closed_ones_no_slots(server):
    threads = server.process.num_threads()
    with ExitStack() as stack:
        for _ in range(30):
            socket = stack.enter_context(stream(server))
            socket.send(bytes(100_000))
            receive(socket)
        assert server.process.num_threads() < threads + 20  # pools start theirs on demand
        assert server.metric("earmark_in_flight", kind="streams") == 30
    eventually(lambda: server.metric("earmark_in_flight", kind="streams") == 0)


def test_stray_damage_is_reported(server):
    samples = sound(3, 16000)
    samples[5] = np.nan
    with stream(server, "sample_rate=16000&encoding=F32LE") as socket:
        socket.send(samples.tobytes() + b"\0")
        summary = finish(socket)[-1]
    assert (summary["audio"]["complete"], len(summary["warnings"])) == (False, 2)
    assert sum(summary["probabilities"].values()) + summary["unknown"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("stop", "invalid_message"),
        ("end", "invalid_audio"),
        (pcm(sound(9, 16000)), "invalid_audio"),
    ],
    ids=["text", "no audio", "integers as floats"],
)
def test_a_bad_message_ends_the_stream_with_an_error(server, message, code):
    with stream(server, "sample_rate=16000&encoding=f32le") as socket:
        socket.send(message)
        assert receive(socket).items() >= {"type": "error", "code": code}.items()
        with pytest.raises(ConnectionClosedError, match="1008"):
            receive(socket)


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("", 422, "sample_rate"),
        ("sample_rate=16000&encoding=mp3", 422, "f32le"),
        ("sample_rate=16000&label=unicorn", 422, "unicorn"),
        ("sample_rate=9999999", 413, "768,000"),
        ("sample_rate=16000&model=nothing", 404, "nothing"),
    ],
)
def test_a_bad_query_refuses_the_handshake(server, query, status, cause):
    with pytest.raises(InvalidStatus) as refusal:
        stream(server, query).__enter__()
    assert refusal.value.response.status_code == status
    assert cause in json.loads(refusal.value.response.body)["detail"]
