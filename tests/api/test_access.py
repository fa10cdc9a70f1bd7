import re
import sqlite3
from contextlib import closing
from socket import MSG_PEEK

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from earmark.api.access import is_loopback
from earmark.registry.registry import Registry
from earmark.settings import Settings
from tests.support.clients import (
    CLIP,
    answer,
    bearer,
    begin,
    create_key,
    problem,
    publish,
    receive,
    stream,
)
from tests.support.registries import tiny_bundle
from tests.support.server import ADMIN, eventually, serve

OPEN = {"/healthz", "/readyz"}
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    home = tmp_path_factory.mktemp("closed")
    with serve(home, anonymous=False, cors_origins=f"https://other.example, {PAGE}/") as server:
        yield server


def test_every_route_needs_the_key_that_it_should(closed):
    user = bearer(create_key(closed)["key"])
    for template, item in closed.client.get("/openapi.json").json()["paths"].items():
        path = re.sub(r"{\w+}", "1", template)
        for method in item:
            statuses = [
                closed.client.request(method, path, headers=headers).status_code
                for headers in ({}, bearer("wrong"), {"Authorization": b"Bearer \xff"}, user)
            ]
            assert statuses[:3] == [200 if path in OPEN else 401] * 3, path
            assert statuses[3] != 401 and (statuses[3] == 403) == path.startswith("/admin"), path
    for path in ("/", "/docs", "/docs/files/swagger-ui.css"):
        assert closed.client.get(path).status_code == 200


def test_a_missing_key_is_refused_before_the_body(closed):
    with begin(closed, 10**9, headers=["Expect: 100-continue"]) as connection:
        assert b"401" in connection.recv(12, MSG_PEEK)  # no "100 Continue" came first
        response = answer(connection)
    assert "earmark keys create" in problem(response, 401, "unauthorized")
    assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("size", [2 << 20, 30 << 20])
def test_a_client_that_sends_all_before_it_reads_still_gets_its_refusal(closed, size):
    with begin(closed, size, bytes(size), headers=["Connection: close"]) as connection:
        assert problem(answer(connection), 401, "unauthorized")


def test_a_key_works_from_its_making_to_its_revoking(closed):
    with Registry.open(Settings(home=closed.home)) as registry:
        key = registry.keys.create("field-unit")
    assert closed.client.post("/classify", content=CLIP, headers=bearer(key.key)).is_success
    with stream(closed, additional_headers=bearer(key.key)) as socket:
        closed.client.delete("/admin/keys/field-unit", headers=ADMIN).raise_for_status()
        socket.send(bytes(200_000))
        assert eventually(lambda: receive(socket).get("code")) == "unauthorized"
    response = closed.client.post("/classify", content=CLIP, headers=bearer(key.key))
    assert "revoked" in problem(response, 401, "unauthorized")
    eventually(lambda: key.actor in closed.log_path.read_text())
    assert key.key not in closed.log_path.read_text()


def test_a_stream_ends_when_its_key_expires(closed):
    key = create_key(closed, expires="1d")
    with stream(closed, additional_headers=bearer(key["key"])) as socket:
        socket.send(bytes(200_000))
        assert receive(socket)["type"] == "frame"
        with closing(sqlite3.connect(next(closed.home.glob("*.db")), timeout=60)) as database:
            database.executescript(
                "UPDATE api_keys SET expires_at = '2020-01-01' WHERE expires_at IS NOT NULL"
            )
        create_key(closed)  # any change makes the server read the keys again
        socket.send(bytes(200_000))
        assert eventually(lambda: receive(socket).get("code")) == "unauthorized"
    for path in ("/classify", "/huggingface"):
        response = closed.client.post(path, content=CLIP, headers=bearer(key["key"]))
        assert "expired" in problem(response, 401, "unauthorized")


def test_a_key_that_is_limited_to_a_model_neither_uses_nor_sees_others(closed):
    publish(closed, "own", tiny_bundle())
    headers = bearer(create_key(closed, models=["own"])["key"])
    for path in ("/classify", "/huggingface"):
        assert closed.client.post(f"{path}?model=own:1", content=CLIP, headers=headers).is_success
        for query in ("", "model=starter:1", "model=nothing"):
            response = closed.client.post(f"{path}?{query}", content=CLIP, headers=headers)
            problem(response, 403, "model_not_allowed")
    with pytest.raises(InvalidStatus, match="403"):
        stream(closed, additional_headers=headers).__enter__()
    with stream(closed, "sample_rate=8000&model=own", additional_headers=headers):
        loaded = closed.client.get("/status", headers=headers).json()["loaded"]
    assert [(each["name"], each["version"]) for each in loaded] == [("own", 1)]
    problem(closed.client.get("/metrics", headers=headers), 403, "model_not_allowed")


def test_a_key_whose_model_does_not_exist_learns_no_other_name(closed):
    headers = bearer(create_key(closed, models=["later"])["key"])
    for response in [
        closed.client.post("/classify?model=later", content=CLIP, headers=headers),
        *(
            closed.client.get(f"/models/later{path}", headers=headers)
            for path in ("", "/shadows", "/versions/1", "/versions/1/report")
        ),
    ]:
        assert problem(response, 404, "model_not_found") == "No model is named 'later'."
    with pytest.raises(InvalidStatus) as refusal:
        stream(closed, "sample_rate=8000&model=later", additional_headers=headers).__enter__()
    assert b"starter" not in refusal.value.response.body
    unlimited = bearer(create_key(closed)["key"])
    assert "starter" in closed.client.get("/models/later", headers=unlimited).text


def test_a_stream_takes_its_key_as_a_subprotocol(closed):
    with pytest.raises(InvalidStatus, match="401"):
        stream(closed).__enter__()
    secret = "".join(f"%{byte:02x}" for byte in create_key(closed)["key"].encode())
    with stream(closed, subprotocols=["earmark", f"bearer.{secret}"], origin=PAGE) as socket:
        socket.send(bytes(200_000))
        assert (socket.subprotocol, receive(socket)["type"]) == ("earmark", "frame")


def test_a_browser_is_told_why_its_stream_is_refused(closed):
    with stream(closed, subprotocols=["earmark", "bearer.wrong"], origin=closed.url) as socket:
        assert receive(socket).items() >= {"type": "error", "code": "unauthorized"}.items()
        with pytest.raises(ConnectionClosedError, match="1008"):
            receive(socket)


@pytest.mark.parametrize("origin", [PAGE, "null", "http://127.0.0.1:1", "http://"])
def test_a_page_elsewhere_opens_no_stream(server, origin):
    with pytest.raises(InvalidStatus, match="403"):
        stream(server, origin=origin).__enter__()


def test_cors_is_off_until_configured(server, closed):
    def allowed(response):
        return response.headers.get("access-control-allow-origin")

    asking = {"Access-Control-Request-Method": "POST", "Origin": PAGE}
    asking["Access-Control-Request-Headers"] = "authorization"
    assert allowed(server.client.options("/classify", headers=asking)) is None
    assert allowed(server.client.get("/models", headers={"Origin": PAGE})) is None
    assert allowed(closed.client.options("/classify", headers=asking)) == PAGE
    assert allowed(closed.client.post("/classify", headers={"Origin": PAGE})) == PAGE  # a 401
    assert allowed(closed.client.get("/healthz", headers={"Origin": PAGE + ".org"})) is None


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=unknown"},
        {"X-Real-IP": "127.0.0.1"},
        {"Via": "1.1 proxy"},
        {"Host": "rebound.example"},
    ],
)
def test_anonymous_use_does_not_reach_through_a_proxy(server, headers):
    assert server.client.get("/models", headers=bearer("unknown")).status_code == 200
    assert server.client.get("/models", headers=headers).status_code == 401
    assert server.client.get("/models", headers=headers | ADMIN).status_code == 200


@pytest.mark.parametrize(("anonymous", "status"), [(None, 401), (True, 200)])
def test_beyond_loopback_a_key_is_needed_unless_set_otherwise(tmp_path, anonymous, status):
    with serve(tmp_path, host="0.0.0.0", anonymous=anonymous, admin_key=None) as server:
        assert server.client.post("/classify", content=CLIP).status_code == status
        for headers in ({}, {"Authorization": "Bearer"}, ADMIN):
            assert server.client.get("/admin/keys", headers=headers).status_code == 401


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["::1", "[::1]:80", "127.0.0.2:1", "LocalHost:1", "a.localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "localhost.example", "notlocalhost"]))
