"""A database and its storage refuse a stranger, and only the owner deletes."""

import os
import shutil
import subprocess
import threading
import uuid

import psycopg
import pytest

from earmark.errors import Conflict
from earmark.registry.ownership import MARKER
from tests.support.registries import open_registry, tiny_bundle
from tests.support.services import program

STRAY = f"{'0' * 64}.zip"


def test_an_import_into_the_wrong_storage_is_refused(registry, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("EARMARK_DATABASE_URL", f"sqlite:///{tmp_path}/other.db")
        patch.setenv("EARMARK_STORAGE_URL", str(tmp_path / "other"))
        open_registry().close()
    for folder, cause in [("empty", "lacks 1 of"), ("other", "belongs to another")]:
        monkeypatch.setenv("EARMARK_STORAGE_URL", str(tmp_path / folder))
        with open_registry() as misled, pytest.raises(Conflict, match=cause):
            misled.publish("pets", tiny_bundle())
    with open_registry() as misled, pytest.raises(Conflict, match="belongs to another"):
        misled.files.ownership.claim()
    assert "pets" not in registry.snapshot().models
    assert not (tmp_path / "empty").exists()


def test_a_new_database_does_not_take_over_a_registrys_storage(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_DATABASE_URL", f"sqlite:///{tmp_path}/new.db")
    with pytest.raises(Conflict, match="belongs to another"):
        open_registry()
    registry._storage.delete(MARKER)
    with pytest.raises(Conflict, match="database is new"):
        open_registry()
    assert registry._storage.find(MARKER) is None


@pytest.fixture
def open_a_copy(backend, embedded, request, tmp_path, monkeypatch):
    def restore():
        if backend == "embedded":
            url = f"sqlite:///{shutil.copy(embedded / 'registry.db', tmp_path)}"
        else:
            database = request.getfixturevalue("postgres").new_database()
            url = database.__enter__()
            request.addfinalizer(lambda: database.__exit__(None, None, None))
            dump = subprocess.check_output(
                [program("pg_dump"), "-Fc", os.environ["EARMARK_DATABASE_URL"]]
            )
            subprocess.run([program("pg_restore"), "-d", url], input=dump, check=True)
        monkeypatch.setenv("EARMARK_DATABASE_URL", url)
        return open_registry()

    return restore


def test_a_restored_copy_deletes_nothing_until_it_claims_the_storage(registry, open_a_copy):
    second = [registry.publish("pets", tiny_bundle(seed=seed)) for seed in range(3)][1]
    with open_a_copy() as staging:
        staging.promote("pets", staging.publish("pets", tiny_bundle(seed=3)).version)
        assert "claim-storage" in staging.delete("pets", 2).warnings[0]
        assert [file.name for file in staging.files.prune().files] == second.files
        with pytest.raises(Conflict, match="does not own"):
            staging.files.prune(remove=True)
        assert registry.bundle(second).manifest.labels == second.labels

        staging.files.ownership.claim()
        assert registry.delete("pets", 3).warnings
        staging.files.prune(remove=True)
        assert second.bundle_file not in staging._storage.sizes()
        assert staging.bundle(staging.resolve("pets:3"))


def test_a_restart_keeps_the_owner_and_a_copy_of_its_disk_is_not_one(shared, postgres, monkeypatch):
    open_registry().close()
    with postgres.copy() as copy, monkeypatch.context() as patch:  # which restarts the original
        url = os.environ["EARMARK_DATABASE_URL"].replace(f":{postgres.port}/", f":{copy.port}/")
        patch.setenv("EARMARK_DATABASE_URL", url)
        with open_registry() as staging:
            assert not staging.files.prune().owner
    with open_registry() as registry:
        assert registry.files.prune().owner


def test_a_role_with_no_privileges_can_own_the_storage(shared, monkeypatch):
    url, role = os.environ["EARMARK_DATABASE_URL"], f"role_{uuid.uuid4().hex}"
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN; GRANT CREATE ON SCHEMA public TO {role}")
    monkeypatch.setenv("EARMARK_DATABASE_URL", url.replace("earmark@", f"{role}@"))
    with open_registry() as registry:
        assert registry.files.prune().owner


def test_a_home_that_is_moved_still_owns_its_bundles(embedded, tmp_path, monkeypatch):
    open_registry().close()
    monkeypatch.setenv("EARMARK_HOME", str(embedded.rename(tmp_path / "moved")))
    with open_registry() as registry:
        assert registry.files.prune().owner


def test_pruning_removes_only_earmarks_own_unused_files_and_only_when_asked(registry):
    before = registry._storage.sizes()
    for name in (STRAY, "notes.txt"):
        registry._storage.put(name, b"left")
    for remove in (False, True):
        assert [file.name for file in registry.files.prune(remove=remove).files] == [STRAY]
    assert registry._storage.sizes() == {**before, "notes.txt": 4}


def test_a_stalled_removal_holds_up_no_key_and_loses_no_new_version(registry, monkeypatch):
    registry.publish("pets", tiny_bundle())
    registry.publish("pets", twin := tiny_bundle(seed=1))
    key, delete = registry.keys.create(), registry._storage.delete
    publisher = threading.Thread(target=registry.publish, args=("twin", twin))

    def stall(name):
        registry.keys.revoke(key.id)
        publisher.start()
        publisher.join(0.5)
        delete(name)

    monkeypatch.setattr(registry._storage, "delete", stall)
    registry.delete("pets", 2)
    publisher.join()
    assert registry.bundle(registry.resolve("twin")).manifest == twin.manifest
