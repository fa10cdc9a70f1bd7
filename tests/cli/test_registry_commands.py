"""`earmark models` and `earmark keys` do the same on the local registry and with --url."""

import json
import subprocess
import sys
import uuid

import pytest
from typer.testing import CliRunner

from earmark.cli.main import cli
from earmark.model import archive
from tests.model.test_format1 import STORED
from tests.support.clients import CLIP, publish
from tests.support.registries import tiny_bundle
from tests.support.server import ADMIN_KEY, eventually
from tests.support.services import free_ports
from tests.support.sounds import written
from tests.support.tones import RATE, tone, tone_bundle


class Earmark:
    def __init__(self, *options, key=None):
        self._options, self._environment = options, {"EARMARK_KEY": key}

    def __call__(self, *arguments, status=0):
        arguments = [*map(str, arguments), *self._options]
        result = CliRunner().invoke(cli, arguments, env=self._environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def refusal(self, *arguments):
        result = self(*arguments, status=1)
        [line] = result.stderr.splitlines()
        assert (result.stdout, line[:7]) == ("", "Error: ")
        return line


@pytest.fixture(params=["local", "remote"])
def earmark(request, embedded):
    if request.param == "local":
        return Earmark()
    return Earmark("--url", request.getfixturevalue("server").url, key=ADMIN_KEY)


@pytest.fixture
def name():
    return f"pets-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def add(earmark, name, tmp_path):
    def add(*labels, **metrics):
        path = tmp_path / "bundle.zip"
        path.write_bytes(archive.pack(tiny_bundle(labels, **metrics)))
        return earmark.json("models", "import", path, "--name", name)

    return add


def test_a_model_from_import_to_deletion(earmark, add, name):
    assert add("cat", "dog", accuracy=0.5).items() >= {"name": name, "version": 1}.items()
    assert add("cat", "hen")["version"] == 2
    second = f"{name}:2"
    assert "drops labels" in earmark.refusal("models", "promote", second)
    assert "not version 7" in earmark.refusal("models", "promote", second, "--expected-version", 7)

    earmark("models", "promote", second, "--force", "--canary", 0.1)
    lines = [line for line in earmark("models", "list").stdout.splitlines() if name in line]
    assert lines[0].split()[:5] == [f"{name}:1", "production", "tiny", "2", "50.0%"]
    assert "10% of production" in lines[1]

    promoted = earmark("models", "promote", second, "--force", "--reason", "No dogs").stdout
    assert f"Promoted {second} to production (was 1)" in promoted
    assert earmark.json("models", "show", name)["manifest"]["labels"] == ["cat", "hen"]
    assert earmark.json("models", "rollback", name)["version"] == 1
    assert "No dogs" in earmark("models", "history", name).stdout

    earmark("models", "promote", second, "--alias", "staging")
    assert earmark.json("models", "show", f"{name}@staging")["version"] == 2
    assert "staging" in earmark.refusal("models", "delete", second)
    earmark("models", "unalias", f"{name}@staging")
    earmark("models", "delete", second)
    [model] = [model for model in earmark.json("models", "list") if model["name"] == name]
    assert (model["aliases"], len(model["versions"])) == ({"production": 1}, 1)
    assert earmark.json("models", "history", name)[-1]["action"] == "delete"


def test_warnings_stand_beside_the_accuracy(earmark, add, name):
    add("cat", "dog", accuracy=0.5)
    add("cat", "dog", accuracy=1.0, warnings=["Tested on one clip."])
    for arguments in [
        ("list",),
        ("show", f"{name}:2"),
        ("promote", f"{name}:2"),
        ("history", name),
    ]:
        assert "Tested on one clip." in earmark("models", *arguments).stdout
    assert earmark.json("models", "show", name)["warnings"] == ["Tested on one clip."]


def test_a_move_says_what_it_would_do_and_what_was_not_compared(earmark, add, name):
    for _ in range(3):
        add("cat", "dog")
    assert "would pass" in earmark("models", "promote", f"{name}:2", "--dry-run").stdout
    assert "nothing before" in earmark.refusal("models", "rollback", name, "--dry-run")
    assert "not compared" in earmark("models", "promote", f"{name}:2").stdout
    assert "not compared" in earmark("models", "history", name).stdout.splitlines()[-1]
    earmark("models", "promote", f"{name}:3", "--canary", 0.1)
    assert f"end the canary {name}:3" in earmark("models", "rollback", name, "--dry-run").stdout
    assert "from version 2 to version 1" in earmark("models", "rollback", name).stderr
    assert "not at 2" in earmark.refusal("models", "rollback", name, "--expected-target", 2)


def test_a_shadow_lasts_until_it_is_ended_or_its_alias_moves(earmark, add, name):
    for labels in [("cat", "dog"), ("cat", "dog"), ("cat", "hen")]:
        add(*labels)
    start = ("models", "promote", f"{name}:3", "--shadow")
    assert "already" in earmark.refusal("models", "promote", f"{name}:1", "--shadow")
    assert "no alias" in earmark.refusal(*start, "--alias", "staging")
    assert "share" in earmark.refusal(*start, "--share", 0)
    assert "--canary" in earmark.refusal(*start, "--canary", 0.1)
    for end in [("end-shadow", name), ("promote", f"{name}:2"), ("rollback", name)]:
        assert "shadow 50% of production" in earmark(*start, "--share", 0.5).stdout
        assert "shadow of production" in earmark("models", "list").stdout
        assert "end-shadow" in earmark.refusal("models", "delete", f"{name}:3")
        earmark("models", *end)
        assert "no shadow" in earmark.refusal("models", "end-shadow", name)
    assert earmark.json("models", "show", name)["version"] == 1
    assert "Ended" in earmark("models", "history", name).stdout


def test_show_says_how_a_shadow_is_doing(server, name):
    earmark = Earmark("--url", server.url, key=ADMIN_KEY)
    for calls in ("abcdefgh", "bacdefgh"):
        publish(server, name, tone_bundle(calls))
    server.client.post(f"/classify?model={name}", content=CLIP)  # a model loads once it is used
    earmark("models", "promote", f"{name}:2", "--shadow")
    assert "No clip has been compared" in earmark("models", "show", name).stdout
    for number in range(1, 5):
        clip = written(tone(number, RATE) / 2, rate=RATE)
        server.client.post(f"/classify?model={name}", content=clip).raise_for_status()
    eventually(lambda: earmark.json("models", "show", name)["shadows"][0]["compared"] == 4)
    shown = earmark("models", "show", f"{name}:2").stdout
    assert f"with {name}:1 on 75.0% of 4 clips" in shown
    assert shown.splitlines()[-1].split() == ["b", "a", "1"]


def test_pruning_lists_before_it_removes(earmark, request, embedded):
    is_local = request.node.callspec.id == "local"
    earmark("models", "claim-storage")
    home = embedded if is_local else request.getfixturevalue("server").home
    (stray := home / "bundles" / f"{'0' * 64}.zip").write_text("left behind")
    assert stray.name in earmark("models", "prune").stdout
    assert stray.exists()
    assert earmark.json("models", "prune", "--remove")["files"] == [
        {"name": stray.name, "bytes": 11}
    ]
    assert not stray.exists()


def test_a_key_can_expire_and_be_limited_to_models(earmark):
    made = earmark.json("keys", "create", "--expires", "30d", "--model", "a", "--model", "b")
    assert (made["models"], made["expires_at"] > made["created_at"]) == (["a", "b"], True)
    assert "a, b" in earmark("keys", "list").stdout
    assert "not a duration" in earmark.refusal("keys", "create", "--expires", "30")


def test_an_export_imports_as_the_same_bundle_and_overwrites_nothing(earmark, name, tmp_path):
    path = tmp_path / "starter.zip"
    path.write_text("precious")
    assert "--overwrite" in earmark.refusal("models", "export", "starter", path)
    assert path.read_text() == "precious"
    digest = earmark.json("models", "export", "starter", path, "--overwrite")["digest"]
    archive.write_folder(archive.unpack(path.read_bytes()), tmp_path / "folder")
    for source in (path, tmp_path / "folder"):
        assert earmark.json("models", "import", source, "--name", name)["digest"] == digest


def test_labels_stay_text(earmark, add, name):
    add("[bold]cat", "\x1b[2Jdog")
    assert r"[bold]cat, \x1b[2Jdog" in earmark("models", "show", name).stdout


def test_mistakes_get_one_line_that_names_the_cause(earmark, tmp_path):
    (tmp_path / "notes.txt").write_text("not a zip")
    for arguments, cause in [
        (("show", "nothing"), "No model is named 'nothing'"),
        (("show", "a/b"), "not a model reference"),
        (("history", "../keys"), "cannot name a model"),
        (("promote", "starter"), "Give a version"),
        (("promote", "starter:9"), "no version 9"),
        (("promote", "starter:1", "--canary", "nan"), "between 0 and 1"),
        (("rollback", "starter:1"), "Give an alias"),
        (("unalias", "starter"), "Name the alias"),
        (("import", tmp_path / "absent.zip", "--name", "a"), "absent.zip: No such file"),
        (("import", tmp_path / "notes.txt", "--name", "a"), "not a whole, readable zip"),
        (("import", tmp_path, "--name", "a"), "has no manifest.json"),
        (("export", "starter", tmp_path / "absent" / "a.zip"), "no folder"),
    ]:
        assert cause in earmark.refusal("models", *arguments)


def test_a_key_is_printed_once_and_alone(earmark, name):
    [secret] = earmark("keys", "create", "--name", name).stdout.split()
    assert name in (listing := earmark("keys", "list").stdout)
    assert secret not in listing + earmark("keys", "list", "--json").stdout
    assert earmark.json("keys", "revoke", secret)["name"] == name
    assert "No key in force" in earmark.refusal("keys", "revoke", name)


def test_a_server_names_the_key_in_its_history_until_it_is_revoked(server, name, tmp_path):
    root = Earmark("--url", server.url, key=ADMIN_KEY)
    made = root.json("keys", "create", "--admin", "--name", name)
    holder = Earmark("--url", server.url.removeprefix("http://"), key=made["key"])
    archive.write_folder(tiny_bundle(), tmp_path)
    holder("models", "import", tmp_path, "--name", name)
    assert name in holder.json("models", "history", name)[0]["actor"]
    root("keys", "revoke", made["id"])
    assert "--key" in holder.refusal("models", "history", name)


def test_a_wrong_address_or_setting_is_named(server, monkeypatch):
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    assert f"No answer from {closed}" in Earmark("--url", closed).refusal("models", "list")
    assert "Copy it again" in Earmark("--url", server.url, key="“key”").refusal("models", "list")
    monkeypatch.setenv("EARMARK_DEVICE", "tpu")
    assert "EARMARK_DEVICE" in Earmark().refusal("models", "list")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic", "sqlalchemy", "httpx", "torch"}),
        (["models", "list"], {"alembic", "obstore", "onnxruntime", "httpx", "torch"}),
    ],
)
def test_commands_import_no_more_than_they_need(embedded, arguments, unwanted):
    Earmark()("migrate")
    code = "from earmark.cli.main import cli; cli()"
    command = [sys.executable, "-X", "importtime", "-c", code, *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert imported & {"typer", *unwanted} == {"typer"}


def test_a_setting_is_read_in_any_case(embedded, monkeypatch):
    monkeypatch.setenv("EARMARK_LOG_LEVEL", "WARNING")
    monkeypatch.setenv("EARMARK_DEVICE", "CPU")
    assert Earmark().json("models", "promote", "starter:1")["version"] == 1


def test_an_ended_canary_is_named(earmark, add, name):
    for _ in range(3):
        add("cat", "dog")
    for version in (2, 3):
        earmark("models", "promote", f"{name}:{version}", "--canary", 0.1)
    ended = f"Ended the canary {name}:3, and left production at version 1"
    assert ended in earmark("models", "rollback", name).stdout
    assert ended in earmark("models", "history", name).stdout


def test_a_bundle_of_format_1_goes_in_out_and_in_again(embedded, tmp_path):
    earmark, named = Earmark(), ("--name", "old")
    stored = next(path for path in STORED if archive.unpack(path.read_bytes()).manifest.unknown)
    first = earmark.json("models", "import", stored, *named)
    for file in (tmp_path / "old.zip", tmp_path / "old.onnx"):
        earmark("models", "export", "old", file)
        assert earmark.json("models", "import", file, *named)["labels"] == first["labels"]
    assert earmark.json("models", "show", "old:2")["digest"] == first["digest"]
    twice = earmark.refusal("models", "import", file, *named, "--activation", "softmax")
    assert "probabilities already" in twice
