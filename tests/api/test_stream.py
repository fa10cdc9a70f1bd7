import json
from contextlib import ExitStack
from datetime import UTC, datetime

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


def admin(server, method, path, **body):
    url = f"/admin/models/{path}"
    return server.client.request(method, url, json=body, headers=ADMIN).raise_for_status()


def play_a_second(socket):
    """Returns the lines up to a frame."""
    socket.send(pcm(sound(1, 8000)))
    lines = [receive(socket)]
    while lines[-1]["type"] != "frame":
        lines.append(receive(socket))
    return lines


def test_an_onset_comes_while_its_sound_goes_on(server):
    publish(server, "onsets", tiny_bundle())
    with stream(server, "sample_rate=8000&model=onsets&onsets=true&threshold=0.01") as socket:
        socket.send(pcm(sound(1, 8000)))
        while (onset := receive(socket))["type"] != "onset":
            assert onset["type"] == "frame"
        assert onset.keys() == {"type", "start", "label", "probability"}
        events = of_type(finish(socket), "event")
    assert onset["label"] in [event["label"] for event in events]


def test_a_following_stream_moves_with_its_alias_and_keeps_its_clock(server):
    publish(server, "moving", tiny_bundle())
    publish(server, "moving", tiny_bundle(("cat", "dog", "fox"), seed=1))
    query = "sample_rate=8000&model=moving&threshold=0&start_time=2026-05-01T00:00:00Z"
    with stream(server, f"{query}&follow=true&onsets=true&waveform=true", max_queue=None) as socket:
        assert socket.response.headers["x-model"] == "moving:1"
        lines = play_a_second(socket)
        admin(server, "POST", "moving/promote", version=2)
        socket.send(pcm(sound(1, 8000)))
        while "fox" not in lines[-1].get("probabilities", ()):
            lines.append(receive(socket))
        admin(server, "POST", "moving/rollback")
        socket.send(pcm(sound(1, 8000)))
        *lines, summary = lines + finish(socket)
    moves = [(line["version"], line["start"]) for line in of_type(lines, "model")]
    assert moves == [(2, 1), (1, 2)]
    frames = [(line["start"], len(line["probabilities"])) for line in of_type(lines, "frame")]
    assert frames == [(s + hop / 4, 3 if s == 1 else 2) for s in range(3) for hop in range(3)]
    for kind in ("onset", "event", "waveform"):
        assert {int(line["start"]) for line in of_type(lines, kind)} == {0, 1, 2}
    for line in of_type(lines, "event"):
        clock = datetime.fromisoformat(line["start_time"]) - datetime(2026, 5, 1, tzinfo=UTC)
        assert clock.total_seconds() == pytest.approx(line["start"], abs=0.01)
    assert (summary["model"]["version"], summary["audio"]["duration"]) == (1, 3)


def test_a_following_stream_is_told_when_the_new_version_lacks_its_class(server):
    for labels in [("cat", "dog"), ("cat", "hen")]:
        publish(server, "dogless", tiny_bundle(labels))
    with stream(server, "sample_rate=8000&model=dogless&follow=true&label=dog") as socket:
        play_a_second(socket)
        admin(server, "POST", "dogless/promote", version=2, force=True)
        socket.send(pcm(sound(1, 8000)))
        while (line := receive(socket))["type"] != "error":
            assert line["type"] != "model"
    assert line["code"] == "unknown_label"


@pytest.mark.parametrize("is_canary", [False, True])
def test_a_rollback_closes_only_the_streams_that_its_alias_put_on_that_version(server, is_canary):
    name = f"undone-{is_canary}"
    for seed in (1, 2):
        publish(server, name, tiny_bundle(seed=seed))
    admin(server, "POST", f"{name}/promote", version=2, alias="staging")
    with ExitStack() as stack:

        def connect(suffix=""):
            query = f"sample_rate=8000&model={name}{suffix}"
            return stack.enter_context(stream(server, query, max_queue=None))

        spared = [connect(), connect(":2"), connect("@staging")]
        if is_canary:
            admin(server, "PUT", f"{name}/canary", version=2, share=1 - 1e-9)
        else:
            admin(server, "POST", f"{name}/promote", version=2)
        bad = connect()
        admin(server, "POST", f"{name}/rollback")
        with pytest.raises(ConnectionClosedError, match=r"1012.*rolled back"):
            play_a_second(bad)
        spared.append(connect())
        admin(server, "POST", f"{name}/promote", version=2)
        spared.append(connect())
        admin(server, "POST", f"{name}/promote", version=1)  # which is no rollback
        for socket, version in zip(spared, (1, 2, 2, 1, 2), strict=True):
            play_a_second(socket)
            assert finish(socket)[-1]["model"]["version"] == version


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
