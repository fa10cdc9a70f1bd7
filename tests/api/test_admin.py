import os
import subprocess
from functools import partial

import pytest

from earmark.model import archive
from earmark.registry.registry import Registry
from earmark.settings import Settings
from tests.support.clients import CLIP, answer, bearer, begin, create_key, problem, publish
from tests.support.registries import as_tester, tiny_bundle
from tests.support.server import ADMIN, EARMARK, eventually
from tests.support.tones import tone_bundle, tone_clips


def answering(server, reference):
    response = server.client.post("/classify", params={"model": reference}, content=CLIP)
    return response.raise_for_status().json()["model"]["version"]


def admin(server, method, path, **request):
    return server.client.request(method, f"/admin/models/{path}", headers=ADMIN, **request)


def test_the_life_of_a_model(server):
    key = create_key(server, name="release", admin=True)
    for seed in (1, 2):
        assert publish(server, "owls", tiny_bundle(seed=seed))["version"] == seed
    assert (answering(server, "owls"), answering(server, "owls:2")) == (1, 2)

    body = '{"version": 2, "reason": "better"}'  # as `curl -d` sends it
    headers = bearer(key["key"]) | {"Content-Type": "application/x-www-form-urlencoded"}
    server.client.post("/admin/models/owls/promote", content=body, headers=headers)
    assert answering(server, "owls") == 2
    assert server.client.get("/models/owls").json()["aliases"] == {"production": 2}
    assert problem(admin(server, "DELETE", "owls/versions/2"), 409, "version_in_use")
    racing = admin(server, "POST", "owls/promote", json={"version": 1, "expected_version": 1})
    assert problem(racing, 409, "unexpected_version")

    assert admin(server, "POST", "owls/rollback").json()["version"] == 1
    assert answering(server, "owls") == 1
    admin(server, "DELETE", "owls/versions/2").raise_for_status()
    assert problem(server.client.post("/classify?model=owls:2"), 404, "model_not_found")

    history = admin(server, "GET", "owls/history").json()
    assert [change["action"] for change in history[-3:]] == ["promote", "rollback", "delete"]
    assert ("release" in history[-3]["actor"], history[-3]["reason"]) == (True, "better")


def test_a_worse_version_needs_force(server):
    publish(server, "bats", tiny_bundle(labels=("a", "b", "c")))
    publish(server, "bats", tiny_bundle(labels=("a", "b")))
    refused = admin(server, "POST", "bats/promote", json={"version": 2})
    assert "force" in problem(refused, 409, "promotion_refused")
    assert admin(server, "POST", "bats/promote", json={"version": 2, "force": True}).is_success
    assert answering(server, "bats") == 2


def test_a_promotion_is_compared_and_a_rollback_names_its_target(server):
    with as_tester(Registry.open(Settings(home=server.home))) as registry:
        registry.publish("tones", tone_bundle(), clips=tone_clips(range(80)))
    publish(server, "tones", tone_bundle("bacdefgh", warnings=["Few clips."]))
    plan = admin(server, "GET", "tones/promote?version=2").json()
    assert plan["comparison"]["scores"][0]["lost_labels"] == ["a", "b"]
    for method, path, body in [("POST", "promote", {}), ("PUT", "canary", {"share": 0.1})]:
        refused = admin(server, method, f"tones/{path}", json={"version": 2, **body})
        assert plan["objections"] in problem(refused, 409, "promotion_refused")
    change = admin(server, "POST", "tones/promote", json={"version": 2, "force": True}).json()
    assert (change["comparison"], change["warnings"]) == (plan["comparison"], ["Few clips."])
    assert server.client.get("/models/tones").json()["versions"][1]["warnings"] == ["Few clips."]

    assert admin(server, "GET", "tones/rollback").json()["version"] == 1
    elsewhere = admin(server, "POST", "tones/rollback", json={"expected_target": 2})
    assert problem(elsewhere, 409, "unexpected_target")
    assert admin(server, "POST", "tones/rollback", json={"expected_target": 1}).is_success


def test_a_canary_is_measured_by_version_and_ended_by_a_rollback(server):
    for seed in (1, 2):
        publish(server, "larks", tiny_bundle(seed=seed))
    assert answering(server, "larks") == 1
    admin(server, "PUT", "larks/canary", json={"version": 2, "share": 0.5}).raise_for_status()
    versions = [answering(server, "larks") for _ in range(40)]
    counted = server.metric("earmark_requests_total", model="larks", version="2")
    assert 0 < versions.count(2) == counted < 40
    admin(server, "POST", "larks/rollback").raise_for_status()
    assert {answering(server, "larks") for _ in range(20)} == {1}


def test_a_version_that_cannot_load_shows_in_status(server):
    publish(server, "toads", tiny_bundle(seed=11))
    digest = publish(server, "toads", tiny_bundle(seed=12))["digest"]
    (stored,) = server.home.rglob(f"{digest}.zip")
    intact = stored.read_bytes()
    stored.write_bytes(intact[::-1])
    response = server.client.post("/classify?model=toads:2", content=CLIP)
    assert "checksum" in problem(response, 503, "model_unavailable")
    assert response.headers["retry-after"]
    status = server.client.get("/status").json()
    assert status["ready"] and "checksum" in status["failures"][0]["detail"]
    assert server.client.get("/models/toads/versions/2").status_code == 503
    stored.write_bytes(intact)
    eventually(lambda: server.client.post("/classify?model=toads:2", content=CLIP).is_success)


def test_a_report_is_served_in_a_sandbox(server):
    bundle = tiny_bundle(report="<script>alert(1)</script>", accuracy=0.5)
    publish(server, "wrens", bundle)
    response = server.client.get("/models/wrens/versions/1/report")
    assert response.text == bundle.report
    assert response.headers["content-security-policy"].startswith("sandbox; default-src 'none'")
    details = server.client.get("/models/wrens/versions/1").json()
    assert details["metrics"] == details["manifest"]["metrics"] == {"accuracy": 0.5}
    assert admin(server, "GET", "wrens/versions/1/bundle").content == archive.pack(bundle)
    publish(server, "wrens", tiny_bundle())
    assert problem(server.client.get("/models/wrens/versions/2/report"), 404, "no_report")


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("starter/promote", b"", 422, "invalid_parameter"),
        ("starter/promote", b"{", 422, "invalid_parameter"),
        ("starter/promote", b'{"version": 1, "froce": true}', 422, "invalid_parameter"),
        ("starter/promote", b'{"version": 1, "\\ud800": 1}', 422, "invalid_parameter"),
        ("starter/promote", b'{"version": 99999999999999999999}', 404, "model_not_found"),
        ("starter/promote", b" " * 100_000, 413, "upload_limit"),
        ("starter/versions", b"not a zip", 422, "invalid_bundle"),
        ("a%20b/versions", b"", 422, "invalid_parameter"),
    ],
    ids=range(8),
)
def test_a_bad_request_is_a_problem(server, path, body, status, code):
    assert problem(admin(server, "POST", path, content=body), status, code)


def test_a_key_that_is_limited_to_a_model_sees_no_other(server):
    publish(server, "newts", tiny_bundle(report="<p>Newts</p>"))
    get = partial(server.client.get, headers=bearer(create_key(server, models=["newts"])["key"]))
    assert [model["name"] for model in get("/models").json()["models"]] == ["newts"]
    for path in ("", "/versions/1", "/versions/1/report"):
        assert get(f"/models/newts{path}").is_success
        assert problem(get(f"/models/starter{path}"), 403, "model_not_allowed")


def test_admin_routes_ask_for_their_key_before_the_body(server):
    user = f"Authorization: Bearer {create_key(server)['key']}"
    for path in ("/admin/models/starter/promote", "/admin/models/starter/versions"):
        with begin(server, 100, path=path) as connection:
            assert problem(answer(connection), 401, "unauthorized")
        with begin(server, 100, path=path, headers=[user]) as connection:
            assert problem(answer(connection), 403, "forbidden")


def test_what_the_command_line_makes_works_at_once(server, tmp_path):
    (tmp_path / "m.zip").write_bytes(archive.pack(tiny_bundle()))
    command = [EARMARK, "models", "import", tmp_path / "m.zip", "--name", "finches"]
    subprocess.run(command, env=os.environ | {"EARMARK_HOME": str(server.home)}, check=True)
    assert answering(server, "finches") == 1
