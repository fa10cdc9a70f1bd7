"""The schema is what the migrations make, and what earlier releases stored still opens."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from obstore.store import S3Store

from earmark.errors import Unavailable
from earmark.model import archive
from earmark.registry import database, tables
from earmark.runtime.runners import load_runner
from tests.support.registries import open_registry, tiny_bundle
from tests.support.services import program

# Never regenerate these. A release that changes a format adds a folder beside them.
STORED = sorted((Path(__file__).parents[1] / "stored").iterdir())
STORED_KEY = "em_a-key-that-only-the-stored-registry-knows"


def test_the_migrations_make_the_tables(backend):
    with open_registry() as registry, registry._database.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.REVISION


def test_a_migration_that_fails_leaves_nothing_done(backend, monkeypatch):
    upgrade = database._upgrade
    with monkeypatch.context() as patch:
        patch.setattr(database, "_upgrade", lambda connection: (upgrade(connection), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            open_registry()

    def upgrade_from_nothing(connection):
        found.append(sa.inspect(connection).get_table_names())
        upgrade(connection)

    found = []
    monkeypatch.setattr(database, "_upgrade", upgrade_from_nothing)
    for _ in range(2):
        open_registry().close()
    assert found == [[]]


def test_a_later_releases_database_is_left_alone(backend):
    with open_registry() as registry, registry._database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match=r"'9999'.*Upgrade Earmark"):
        open_registry()


def test_the_starter_is_given_once(backend):
    with open_registry() as registry:
        assert "dog_bark" in registry.resolve("starter").labels
        registry.unalias("starter", "production")
        registry.delete("starter", 1)
    with open_registry() as registry:
        assert registry.models() == []


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_registry_opens_serves_and_changes(stored, embedded):
    shutil.copytree(stored / "bundles", embedded / "bundles")
    with closing(sqlite3.connect(embedded / "registry.db")) as connection:
        connection.executescript((stored / "registry.sql").read_text())
    with open_registry() as registry:
        pets = registry.model("pets")
        assert (pets.aliases, pets.canaries["production"].share) == ({"production": 2}, 0.25)
        assert registry.snapshot().key(STORED_KEY).admin
        assert [registry.rollback("pets").version for _ in range(2)] == [2, 1]
        assert registry.publish("pets", tiny_bundle()).version == 4


@pytest.mark.parametrize(
    "path", [p for s in STORED for p in s.glob("bundles/*")], ids=lambda p: p.name[:8]
)
def test_a_stored_bundle_still_gives_its_answers(path):
    bundle = archive.unpack(path.read_bytes())
    assert bundle.manifest.labels[:2] == ("cat", "dog")
    load_runner(bundle, "cpu")  # which compares its logits with those that were stored


@pytest.fixture
def empty_database(postgres):
    with postgres.new_database() as url:
        yield url


def test_a_backup_restores_into_an_empty_database_and_other_storage(
    shared, empty_database, tmp_path, monkeypatch
):
    with open_registry() as registry:
        for seed in range(2):
            registry.publish("pets", tiny_bundle(seed=seed))
        registry.promote("pets", 2)
        key = registry.keys.create().key
        before = registry.models(), registry.history("pets")

    dump, restored = tmp_path / "registry.dump", empty_database
    database_url = os.environ["EARMARK_DATABASE_URL"]
    subprocess.run([program("pg_dump"), "-Fc", "-f", dump, database_url], check=True)
    store, copy = (
        S3Store.from_url(os.environ["EARMARK_STORAGE_URL"], client_options={"allow_http": True}),
        tmp_path / "bundles",
    )
    copy.mkdir()
    for entry in store.list().collect():
        (copy / entry["path"]).write_bytes(store.get(entry["path"]).bytes())
    subprocess.run([program("pg_restore"), "--no-owner", "-1", "-d", restored, dump], check=True)

    monkeypatch.setenv("EARMARK_DATABASE_URL", restored)
    monkeypatch.setenv("EARMARK_STORAGE_URL", str(copy))
    with open_registry() as registry:
        assert (registry.models(), registry.history("pets")) == before
        assert registry.snapshot().key(key) is not None
        assert registry.rollback("pets").version == 1
        assert registry.publish("pets", tiny_bundle()).version == 3
