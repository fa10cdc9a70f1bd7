"""The registry among other processes, and when something is down or killed."""

import json
import os
import signal
import subprocess
import sys

import pytest

from earmark.errors import InvalidInput, Unavailable
from earmark.model import archive
from earmark.registry.records import Pruning
from tests.support.registries import open_registry, tiny_bundle
from tests.support.server import EARMARK
from tests.support.services import free_ports, pgbouncer

# Publishes a zip, and is killed just after the named function first returns.
DOOMED_PUBLISHER = """
import os, pkgutil, signal, sys
from earmark.model import archive
from earmark.registry.registry import Registry
from earmark.settings import Settings

registry = Registry.open(Settings())
owner, name = pkgutil.resolve_name(sys.argv[2]), sys.argv[3]
real = getattr(owner, name)
setattr(owner, name, lambda *a, **k: (real(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
bundle = archive.read_zip(open(sys.argv[1], "rb"))
registry.publish("pets", bundle, actor="doomed", check=lambda bundle: None)
"""


def zipped(tmp_path, seed=0):
    path = tmp_path / f"{seed}.zip"
    path.write_bytes(archive.pack(tiny_bundle(seed=seed)))
    return path


def kill_a_publisher(path, *after):
    ended = subprocess.run([sys.executable, "-c", DOOMED_PUBLISHER, path, *after])
    assert ended.returncode == -signal.SIGKILL


def test_eight_publishers_on_a_registry_that_none_has_made_get_eight_versions(backend, tmp_path):
    paths = [zipped(tmp_path, seed) for seed in range(8)]
    command = [EARMARK, "models", "import", "--name", "pets", "--json"]
    publishers = [subprocess.Popen([*command, path], stdout=subprocess.PIPE) for path in paths]
    outputs = [publisher.communicate()[0] for publisher in publishers]
    numbers = [json.loads(output)["version"] for output in outputs]
    assert sorted(numbers) == list(range(1, 9))
    with open_registry() as registry:
        for number, path in zip(numbers, paths, strict=True):
            assert registry.export(registry.resolve(f"pets:{number}")) == path.read_bytes()
        assert [c.version for c in registry.history("pets") if c.action == "promote"] == [1]
        assert len(registry.model("starter").versions) == 1


def test_a_publisher_killed_at_any_step_leaves_no_trace_of_a_version(backend, tmp_path):
    path = zipped(tmp_path)
    with open_registry() as registry:
        kill_a_publisher(path, "earmark.registry.storage:Storage", "put")
        kill_a_publisher(
            path, "earmark.registry.queries", "apply"
        )  # both rows written, uncommitted
        assert "pets" not in registry.snapshot().models
        version = registry.publish("pets", tiny_bundle())
        assert (version.version, registry.export(version)) == (1, path.read_bytes())
        assert {change.actor for change in registry.history("pets")} == {"tester"}


def test_a_write_that_was_cut_short_is_never_a_bundle_and_is_cleared_away(embedded, tmp_path):
    kill_a_publisher(zipped(tmp_path), "os", "fsync")
    [left] = (embedded / "bundles").glob(".*")
    with open_registry() as registry:
        assert "pets" not in registry.snapshot().models
        registry.publish("pets", tiny_bundle(seed=1))
        assert left.exists()  # it might be another publisher's, still being written
        os.utime(left, (0, 0))
        registry.publish("pets", tiny_bundle(seed=2))
    assert not left.exists()


def test_a_killed_database_is_unavailable_and_then_has_lost_nothing(shared, postgres):
    with open_registry() as registry:
        version = registry.publish("pets", tiny_bundle())
        postgres.kill()
        try:
            with pytest.raises(Unavailable, match="database"):
                registry.snapshot()
            with pytest.raises(Unavailable, match="database"):
                registry.publish("pets", tiny_bundle(seed=1))
            assert registry.bundle(version).manifest.labels == version.labels
        finally:
            postgres.start()
        assert registry.model("pets").versions == (version,)


def test_storage_that_fails_is_named_and_no_version_is_added(shared, monkeypatch):
    open_registry().close()
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
        with open_registry() as registry, pytest.raises(Unavailable, match="403") as refusal:
            registry.publish("pets", tiny_bundle())
    assert "wrong-secret" not in str(refusal.value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with open_registry() as registry:
        with pytest.raises(Unavailable, match="storage"):
            registry.publish("pets", tiny_bundle())
        assert "pets" not in registry.snapshot().models


def test_everything_works_behind_pgbouncer(shared, postgres, monkeypatch):
    with pgbouncer(postgres, os.environ["EARMARK_DATABASE_URL"]) as url:
        with monkeypatch.context() as patch:
            patch.setenv("EARMARK_DATABASE_URL", url)
            with open_registry() as first, open_registry() as second:
                for seed in range(7):  # psycopg prepares a statement once it has run five times
                    for registry in (first, second):
                        registry.keys.revoke(registry.keys.create().id)
                        registry.snapshot()
                    first.publish("pets", tiny_bundle(seed=seed))
                second.promote("pets", 2)
                first.delete("pets", 1)
        with open_registry() as direct:  # another address of the same database
            assert direct.files.prune() == Pruning(files=[], removed=False, owner=True)


@pytest.mark.parametrize(
    ("variable", "value", "error"),
    [
        ("DATABASE_URL", "hunter2", InvalidInput),
        ("DATABASE_URL", "nosuch://me:hunter2@127.0.0.1/db", InvalidInput),
        ("DATABASE_URL", "postgresql://me:hunter2@127.0.0.1:{port}/db", Unavailable),
        ("DATABASE_URL", "postgres://me:hunter2@127.0.0.1:{port}/db", Unavailable),
        ("DATABASE_URL", "postgresql://me:hunter2/x@127.0.0.1:port/db", InvalidInput),
        ("DATABASE_URL", "postgresql+asyncpg://me:hunter2@127.0.0.1:{port}/db", Unavailable),
        ("DATABASE_URL", "sqlite:///{file}", Unavailable),
        ("DATABASE_URL", "sqlite+aiosqlite:///{file}", Unavailable),
        ("STORAGE_URL", "ftp://me:hunter2@127.0.0.1", InvalidInput),
        ("HOME", "{file}/home", Unavailable),
    ],
)
def test_a_bad_setting_is_named_without_its_password(
    embedded, tmp_path, monkeypatch, variable, value, error
):
    file = tmp_path / "notes.txt"
    file.write_text("not a database, and long enough to have had a header")
    monkeypatch.setenv(f"EARMARK_{variable}", value.format(port=free_ports(1)[0], file=file))
    with pytest.raises(error, match=f"EARMARK_{variable}") as refusal:
        open_registry()
    assert "hunter2" not in str(refusal.value)
