import base64
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark import Model
from earmark.api.schemas import Classification
from earmark.api.uploads import MEMORY_BYTES
from earmark.formats.exports import MEDIA_TYPES
from earmark.inference.options import Options
from earmark.inference.results import ModelId
from earmark.model import archive
from earmark.registry.registry import STARTER
from earmark.runtime.runners import load_runner
from tests.support import scorers
from tests.support.clients import CLIP, answer, begin, problem, publish
from tests.support.registries import tiny_bundle
from tests.support.server import eventually
from tests.support.sounds import encoded, sound, written

LONG = written(sound(90))
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def form(*fields, end=b"--edge--\r\n"):
    head = b'--edge\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'
    return b"".join(head % name + value + b"\r\n" for name, value in fields) + end


def pieces(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))


def locally(data, format="json", **fields):
    bundle, options = archive.read_folder(STARTER), Options(**fields)
    runner, model = load_runner(bundle, "cpu"), ModelId("starter", 1)
    items = Model(bundle, runner, model).updates(data, options=options)
    return scorers.written(format, bundle, options, items)


def table(result):
    rows = [result, *result["frames"]]
    return np.array([[value for _, value in sorted(row["probabilities"].items())] for row in rows])


@pytest.mark.parametrize("data", [CLIP, LONG, encoded(sound(), "mp4", "aac")], ids=len)
def test_the_answer_does_not_depend_on_how_the_bytes_arrive(server, data):
    assert len(CLIP) < MEMORY_BYTES < len(LONG) / 2
    expected = json.loads(locally(data))
    for request in [
        {"content": data},
        {"content": data, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"content": pieces(data, 9973)},
        {"files": {"file": ("wrong.txt", data, "text/plain")}, "data": {"note": "ignored"}},
        {"content": pieces(form((b"file", data), (b"after", b"x")), 70001), "headers": FORM},
    ]:
        result = server.client.post("/classify", **request).raise_for_status().json()
        assert result["audio"] == expected["audio"]
        np.testing.assert_allclose(table(result), table(expected), atol=1e-5)


def test_a_form_may_be_cut_anywhere(server):
    samples = np.frombuffer(b"\r\n--edg\r\n--edgeX" * 9, "<i2")  # it looks like the boundary
    data = written(samples)
    response = server.client.post(
        "/classify", content=pieces(form((b"file", data)), 1), headers=FORM
    )
    assert response.text == locally(data)


def test_the_answer_does_not_depend_on_its_neighbours(server):
    clips = [written(sound(1 + seed * 0.7, seed=seed)) for seed in range(8)]

    def ask(clip):
        return table(server.client.post("/classify", content=clip).raise_for_status().json())

    alone = [ask(clip) for clip in clips]
    with ThreadPoolExecutor(64) as threads:
        for together, expected in zip(threads.map(ask, clips * 16), alone * 16, strict=True):
            np.testing.assert_allclose(together, expected, atol=1e-5)


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_every_format(server, format):
    query = {"format": format.upper(), "threshold": 0.01, "top_k": 2, "model": ""}
    response = server.client.post("/classify", params=query, content=CLIP)
    assert response.headers["content-type"] == MEDIA_TYPES[format]
    assert response.text == locally(CLIP, format, threshold=("0.01",), top_k=2) != ""


def test_a_result_has_the_documented_shape_and_no_more(server):
    query = {"threshold": 0.01, "start_time": "2026-05-01T05:30:00Z"}
    response = server.client.post("/classify", params=query, content=CLIP)
    result = Classification.model_validate_json(response.content, strict=True, extra="forbid")
    assert result.frames and result.events[0].end_time and result.audio.start_time


def test_a_long_result_is_sent_whole_in_pieces(server):
    publish(server, "long", tiny_bundle())
    data = written(sound(700, rate=8000), rate=8000)
    response = server.client.post("/classify?model=long&overlap=0.9", content=data)
    assert len(response.content) > 1 << 20
    assert response.json()["frames"][-1]["end"] == 700


@pytest.mark.parametrize(
    ("query", "status", "code", "cause"),
    [
        ("topk=3", 422, "invalid_parameter", "top_k"),
        ("top_k=-1", 422, "invalid_parameter", "top_k"),
        ("overlap=nan", 422, "invalid_parameter", "overlap"),
        ("format=xml", 422, "invalid_parameter", "ndjson"),
        ("model=a&model=b", 422, "invalid_parameter", "twice"),
        ("model=%ff%00", 422, "invalid_reference", "NAME:VERSION"),
        ("label=unicorn", 422, "unknown_label", "unicorn"),
        ("model=nothing", 404, "model_not_found", "starter"),
        ("model=starter:9", 404, "model_not_found", "no version 9"),
    ],
)
def test_a_bad_query_is_refused_before_the_body(server, query, status, code, cause):
    with begin(server, 1000, path=f"/classify?{query}") as connection:
        assert cause in problem(answer(connection), status, code)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (form((b"audio", CLIP)), "its fields: 'audio'"),
        (form((b"file", CLIP), (b"file", CLIP)), "two files"),
        (form((b"file", CLIP), (b"model", b"birds")), "?model="),
        (form((b"file", CLIP), end=b""), "cut off"),
        (form(*[(b"x", b"")] * 200), "more than 100"),
        (CLIP, "lacks the boundary"),
        (b"--edge\r\nno header\r\n", "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_form_is_explained(server, body, cause):
    response = server.client.post("/classify", content=body, headers=FORM)
    assert cause in problem(response, 422, "invalid_form")


@pytest.mark.parametrize("format", ["json", "ndjson"])
@pytest.mark.parametrize("body", [b"", b"<html>Not found</html>"])
def test_what_is_not_audio_is_refused(server, format, body):
    response = server.client.post(f"/classify?format={format}", content=body)
    assert response.status_code == 422
    assert problem(response, 422, response.json()["code"])


def test_the_frameworks_errors_are_problems_too(server):
    assert "/nowhere" in problem(server.client.get("/nowhere"), 404, "not_found")
    response = server.client.get("/classify")
    assert problem(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "POST"


def test_a_request_is_logged_and_counted_without_its_content(server):
    labels = {"model": "starter", "version": "1"}
    counts = [
        ("earmark_requests_total", {**labels, "route": "/classify", "status": "200"}, 1),
        ("earmark_request_seconds_count", {**labels, "route": "/classify"}, 1),
        ("earmark_audio_seconds_total", labels, 5),
        ("earmark_results_total", labels, 1),
        ("earmark_requests_total", {"route": "other"}, 1),
        ("earmark_requests_total", {"route": "/models/{name}", "status": "404"}, 1),
    ]
    before = [server.metric(name, **labels) for name, labels, _ in counts]
    response = server.client.post(
        "/classify?model=starter",
        files={"file": ("private", CLIP)},
        headers={"X-Request-ID": "r-7"},
    )
    assert response.headers["x-request-id"] == "r-7"
    server.client.get("/unbounded\u2028", params={"key": "private"})
    server.client.get("/models/unbounded")
    after = [server.metric(name, **labels) for name, labels, _ in counts]
    assert np.subtract(after, before) == pytest.approx([step for *_, step in counts])
    assert server.metric("earmark_batch_frames_sum", **labels) > 0
    assert "unbounded" not in server.client.get("/metrics").text

    eventually(lambda: any(line.get("path") == "/models/unbounded" for line in server.log()))
    (line,) = [line for line in server.log() if line.get("request_id") == "r-7"]
    assert line.items() >= {"path": "/classify", "status": 200, "model": "starter"}.items()
    assert "private" not in server.log_path.read_text()


@pytest.mark.parametrize("top_k", [None, 2])
def test_hugging_faces_client(server, top_k):
    client = InferenceClient(model=f"{server.url}/huggingface?model=starter", token="hf_its_own")
    ranked = client.audio_classification(CLIP, top_k=top_k)
    expected = list(json.loads(locally(CLIP))["probabilities"].items())[: top_k or 10]
    assert [(each.label, each.score) for each in ranked] == expected
    with pytest.raises(HfHubHTTPError, match="invalid_audio"):
        client.audio_classification(b"just some text " * 9, top_k=top_k)


def test_hugging_faces_client_shows_why_it_was_refused(server):
    with pytest.raises(HfHubHTTPError, match="No model is named 'nothing'"):
        InferenceClient(f"{server.url}/huggingface?model=nothing").audio_classification(CLIP)
    with pytest.raises(HfHubHTTPError, match="outside the limits"):
        client = InferenceClient(f"{server.url}/huggingface")
        client.audio_classification(written(sound(2, 500), rate=500))


def test_a_forms_file_name_gives_the_start_time(server):
    files = {"file": ("card/20260501_053000.WAV", CLIP)}
    audio = server.client.post("/classify", files=files).json()["audio"]
    assert audio["start_time"].startswith("2026-05-01T05:30:00")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"parameters": {}}, "inputs"),
        ({"inputs": "abcde"}, "Base64"),
        ({"inputs": "", "parameters": {"top_k": -1}}, "top_k"),
        (
            {
                "inputs": base64.b64encode(CLIP).decode(),
                "parameters": {"function_to_apply": "none"},
            },
            "softmax",
        ),
    ],
)
def test_a_bad_hugging_face_request_is_explained(server, body, cause):
    assert cause in problem(server.client.post("/huggingface", json=body), 422, "invalid_parameter")


NUMBERS = st.floats(0, 1).map(str) | st.integers(-1, 10**30).map(str) | st.floats().map(str)
VALUES = {
    **dict.fromkeys(["overlap", "top_k", "hysteresis", "merge_gap", "min_duration"], NUMBERS),
    "threshold": NUMBERS | st.text(),
    "label": st.sampled_from(["rain", "RAIN"]) | st.text(),
    "format": st.sampled_from(list(MEDIA_TYPES)),
    "aggregate": st.sampled_from(["mean", "vote", "max"]),
    "start_time": st.datetimes(timezones=st.timezones()).map(datetime.isoformat),
    **dict.fromkeys(["frames", "waveform"], st.booleans()),
}


@settings(max_examples=150)
@given(data=st.data(), names=st.sets(st.sampled_from(sorted(VALUES)), min_size=1, max_size=3))
def test_no_parameters_make_real_audio_a_server_error(server, data, names):
    query = {name: data.draw(VALUES[name]) for name in sorted(names)}
    assert server.client.post("/classify", params=query, content=CLIP).status_code in (200, 422)


def test_an_offer_of_http2_does_not_cost_the_body(server):
    """As Java's client and `curl --http2` make it."""
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"
    with begin(server, len(LONG), LONG, headers=offer) as connection:
        assert answer(connection).json()["audio"]["duration"] == 90
