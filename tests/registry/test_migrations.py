"""The schema is what the migrations make, and what earlier releases stored still opens."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from obstore.store import S3Store

import earmark
from earmark.errors import Conflict, NotFound, Unavailable
from earmark.model import archive
from earmark.model.probe import probe
from earmark.registry import database, tables
from earmark.registry.reading import read_version
from earmark.registry.storage import open_storage
from earmark.runtime.onnx.int8 import products_are_exact
from earmark.runtime.runners import load_runner
from earmark.settings import Settings
from tests.support.registries import open_registry, tiny_bundle
from tests.support.services import program
from tests.support.tones import tone_bundle, tone_clips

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
    with open_registry() as running:
        running.snapshot()
        with running._database.read() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        for attempt in (running.snapshot, running.keys.create, open_registry, read_starter):
            with pytest.raises(Unavailable, match=r"'9999'.*Upgrade Earmark") as refusal:
                attempt()
            assert refusal.value.code == "unknown_schema"


def test_the_starter_is_given_once(backend):
    with open_registry() as registry:
        assert "dog_bark" in registry.resolve("starter").labels
        registry.unalias("starter", "production")
        registry.delete("starter", 1)
    with open_registry() as registry:
        assert registry.models() == []


@pytest.fixture
def new_release(tmp_path, monkeypatch):
    def ship_another_starter():
        archive.write_folder(tiny_bundle(), tmp_path / "starter")
        monkeypatch.setattr("earmark.registry.registry.STARTER", tmp_path / "starter")

    return ship_another_starter


def test_a_new_starter_arrives_once_as_the_next_version(backend, new_release):
    open_registry().close()
    new_release()
    open_registry().close()
    with open_registry() as registry:
        assert [version.version for version in registry.model("starter").versions] == [1, 2]
        assert registry.model("starter").aliases == {"production": 1}
        assert registry.bundle(registry.resolve("starter:2")).manifest.labels == ("cat", "dog")
        registry.delete("starter", 2)
    with open_registry() as registry:
        assert len(registry.model("starter").versions) == 1


def test_a_registry_that_cannot_be_written_goes_without_a_new_starter(
    embedded, new_release, monkeypatch
):
    open_registry().close()
    new_release()
    with monkeypatch.context() as patch:
        patch.setenv(
            "EARMARK_DATABASE_URL", f"sqlite:///file:{embedded}/registry.db?mode=ro&uri=true"
        )
        with open_registry() as registry:
            assert len(registry.model("starter").versions) == 1
    with open_registry() as registry:
        assert len(registry.model("starter").versions) == 2


def test_reading_where_there_is_no_registry_gives_the_starter_and_makes_nothing(backend, embedded):
    version, bundle = read_starter()
    with pytest.raises(NotFound, match="No model is named 'pets'"):
        read_version(Settings(), "pets")
    assert not embedded.exists()
    with open_registry() as registry:
        assert (str(version), version.digest) == ("starter:1", registry.resolve("starter").digest)
    assert read_starter()[1].manifest == bundle.manifest


def read_starter():
    return read_version(Settings(), "starter")


def restore(stored):
    """Puts a stored registry where the environment points. Returns its queries and rows."""
    settings, source = Settings(), sa.create_engine("sqlite://")
    for path in (stored / "bundles").iterdir():
        open_storage(settings).put(path.name, path.read_bytes())
    with (
        source.connect() as dump,
        closing(database.Database(settings)) as target,
        target.read() as connection,
    ):
        dump.connection.executescript((stored / "registry.sql").read_text())
        alembic = Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", "earmark.migrations:.")
        command.upgrade(alembic, dump.scalar(sa.select(tables.alembic_version)))
        for row in dump.execute(sa.text("SELECT * FROM state")).mappings():
            connection.execute(tables.state.update().values(dict(row)))
        selects = {}
        for name in ("versions", "aliases", "history", "api_keys"):
            columns = [column["name"] for column in sa.inspect(dump).get_columns(name)]
            table = tables.metadata.tables[name]
            selects[name] = sa.select(*(table.c[column] for column in columns)).order_by(
                *table.primary_key
            )
            for row in dump.execute(selects[name]).mappings():
                connection.execute(
                    table.insert().values(
                        {k: v for k, v in row.items() if (name, k) != ("history", "id")}
                    )
                )
        rows = {
            name: connection.execute(select).mappings().all() for name, select in selects.items()
        }
    source.dispose()
    return [(selects[name], rows[name]) for name in selects]


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_registry_is_read_as_it_is(stored, embedded):
    restore(stored)
    before = {path: path.stat().st_mtime_ns for path in [embedded, *embedded.rglob("*")]}
    version, bundle = read_version(Settings(), "pets")
    assert (str(version), bundle.manifest.labels) == ("pets:2", version.labels)
    assert {path: path.stat().st_mtime_ns for path in [embedded, *embedded.rglob("*")]} == before


def test_copies_that_are_migrated_apart_are_still_one_registry(embedded, tmp_path, monkeypatch):
    restore(STORED[0])
    shutil.copy(embedded / "registry.db", tmp_path / "copy.db")
    open_registry().close()
    monkeypatch.setenv("EARMARK_DATABASE_URL", f"sqlite:///{tmp_path}/copy.db")
    with open_registry() as copy:
        assert copy.publish("pets", tiny_bundle()).version == 4
        assert not copy.files.prune().owner


@pytest.mark.parametrize("way", ["storage URL", "database URL", "link"])
def test_an_upgrade_rehearsed_on_a_copy_deletes_none_of_productions_files(
    embedded, tmp_path, monkeypatch, way
):
    restore(STORED[0])
    before, rehearsal = set((embedded / "bundles").iterdir()), tmp_path / "rehearsal"
    rehearsal.mkdir()
    shutil.copy(embedded / "registry.db", rehearsal)
    with monkeypatch.context() as patch:
        if way == "database URL":
            patch.setenv("EARMARK_DATABASE_URL", f"sqlite:///{rehearsal}/registry.db")
        else:
            patch.setenv("EARMARK_HOME", str(rehearsal))
        if way == "storage URL":
            patch.setenv("EARMARK_STORAGE_URL", str(embedded / "bundles"))
        if way == "link":
            (rehearsal / "bundles").symlink_to(embedded / "bundles")
        with open_registry() as copy:
            copy.rollback("pets")  # version 1 is the canary
            assert "claim-storage" in copy.delete("pets", 1).warnings[0]
            with pytest.raises(Conflict, match="does not own"):
                copy.files.prune(remove=True)
    assert before <= set((embedded / "bundles").iterdir())

    with open_registry() as production:
        first = production.resolve("pets:1")
        assert production.bundle(first)
        production.files.ownership.claim()
        production.rollback("pets")
        assert not production.delete("pets", 1).warnings
        assert not (embedded / "bundles" / first.bundle_file).exists()


def test_versions_from_schema_1_get_their_warnings(embedded):
    with open_registry() as registry:
        registry.publish("pets", tiny_bundle(warnings=["No clip of dog is tested."]))
        with registry._database.write() as connection:
            connection.exec_driver_sql(
                "UPDATE versions SET summary = json_remove(summary, '$.warnings')"
            )
        assert registry.resolve("pets").warnings == ()
    with open_registry() as registry:
        assert registry.resolve("pets").warnings == ("No clip of dog is tested.",)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_registry_migrates_whole_and_then_serves_and_changes(stored, backend):
    before = restore(stored)
    with open_registry() as registry:
        with registry._database.read() as connection:
            for select, rows in before:
                for old, new in zip(rows, connection.execute(select).mappings(), strict=True):
                    summary = {**old.get("summary", {})}
                    assert summary.items() <= new.get("summary", {}).items()
                    assert {**old, "summary": None} == {**new, "summary": None}
        is_unmarked = not (stored / "bundles/registry.json").exists()
        assert registry.files.prune().owner == (backend == "embedded" and is_unmarked)
        assert len(registry.history("pets")) == 7
        pets = registry.model("pets")
        assert (pets.aliases, pets.canaries["production"].share) == ({"production": 2}, 0.25)
        assert registry.snapshot().key(STORED_KEY).admin
        assert [registry.rollback("pets").version for _ in range(2)] == [2, 1]
        assert registry.publish("pets", tiny_bundle()).version == 4


@pytest.mark.parametrize(
    "path", [p for s in STORED for p in s.glob("bundles/*.zip")], ids=lambda p: p.name[:8]
)
def test_a_stored_bundle_still_gives_its_answers(path):
    bundle = archive.unpack(path.read_bytes())
    assert bundle.manifest.labels[:2] == ("cat", "dog")
    runner = load_runner(bundle, "cpu")  # which compares its logits with those that were stored
    assert (runner.precision == "int8") == bool(bundle.manifest.int8 and products_are_exact())


def test_stored_bundles_of_every_kind_give_their_probabilities(monkeypatch):
    monkeypatch.setenv("EARMARK_PRECISION", "float32")
    kinds = set()
    for name, expected in json.loads((STORED[1] / "probabilities.json").read_text()).items():
        model = earmark.load(STORED[1] / "bundles" / name)
        result = model.classify(probe(model.bundle.manifest)[0], model.sample_rate, top_k=0)
        assert result.probabilities == pytest.approx(expected, abs=1e-3)
        kinds.add(model.bundle.manifest.network.kind)
    assert kinds == {"layers", "onnx", "ensemble"}


def test_what_schema_2_added_is_read_from_a_stored_registry(backend):
    restore(STORED[1])
    with open_registry() as registry:
        assert len(registry.clips(registry.resolve("pets:2"))) == 4
        assert registry.resolve("pets:1").warnings == ("Only 4 clips are tested.",)
        assert any(
            change.comparison.compared for change in registry.history("pets") if change.comparison
        )
        assert registry.model("kinds").shadows["production"].share == 0.5
        (visitor,) = (key for key in registry.keys.list() if key.name == "visitor")
        assert visitor.expires_at and visitor.may_use("pets") and not visitor.may_use("kinds")


@pytest.fixture
def empty_database(postgres):
    with postgres.new_database() as url:
        yield url


def test_a_backup_restores_into_an_empty_database_and_other_storage(
    shared, empty_database, tmp_path, monkeypatch
):
    with open_registry() as registry:
        for seed in range(2):
            registry.publish("pets", tone_bundle(), clips=tone_clips(range(seed, 8)))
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
        assert registry.promote("pets", 2).comparison.compared
        assert registry.publish("pets", tiny_bundle()).version == 3
        assert not registry.files.prune().owner
        registry.files.ownership.claim()
        registry.delete("pets", 3)
        assert registry.files.prune().files == []
