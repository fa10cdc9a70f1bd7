"""Every rule of the registry, on SQLite with a folder and on PostgreSQL with S3."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from earmark.errors import Conflict, InvalidBundle, InvalidInput, NotFound, PromotionRefused
from earmark.model.bundle import PROBE_LOGITS
from earmark.model.weights import dump_weights
from earmark.registry import queries, records
from earmark.registry.keys import parse_duration
from tests.support.registries import open_registry, tiny_bundle


def publish(registry, count):
    return [registry.publish("pets", tiny_bundle(seed=seed)) for seed in range(count)]


def serving(registry, reference="pets"):
    return registry.resolve(reference).version


def test_the_first_version_serves_and_later_ones_wait(registry):
    before = datetime.now(UTC)
    first, second = publish(registry, 2)
    assert registry.resolve("pets") == registry.resolve("pets@production") == first
    assert registry.resolve("pets:2") == second
    assert before <= registry.resolve("pets:2").created_at <= datetime.now(UTC)
    registry.promote("pets", 2, alias="staging")
    assert registry.model("pets").aliases == {"production": 1, "staging": 2}


def test_a_bundle_comes_back_as_it_went_in(registry):
    bundle = tiny_bundle(("ü\0", "犬"), report="<p>é</p>", accuracy=0.5, confusion=[[1]])
    registry.publish("pets", bundle)
    version = registry.resolve("pets")
    stored = registry.bundle(version)
    assert (stored.manifest, stored.report) == (bundle.manifest, bundle.report)
    np.testing.assert_equal(stored.tensors, bundle.tensors)
    assert (version.labels, version.metrics) == (("ü\0", "犬"), {"accuracy": 0.5})
    assert hashlib.sha256(registry.export(version)).hexdigest() == version.digest


def test_a_manifest_and_a_report_are_fetched_without_the_weights(registry):
    bundle = tiny_bundle(report="<p>é</p>", accuracy=0.5)
    version = registry.publish("pets", bundle)
    weights = dump_weights(bundle.tensors)
    registry._storage.put(
        version.bundle_file, registry.export(version).replace(weights, weights[::-1])
    )
    assert registry.manifest(version) == bundle.manifest
    assert registry.report(version) == bundle.report
    with pytest.raises(InvalidBundle, match="checksum"):
        registry.bundle(version)


def test_what_is_missing_is_named_beside_what_there_is(registry):
    publish(registry, 1)
    for reference, message in {
        "birds": "No model is named 'birds'.*pets",
        "pets:7": "no version 7.*: 1",
        "pets@staging": "no alias 'staging'.*production",
    }.items():
        with pytest.raises(NotFound, match=message):
            registry.resolve(reference)
    with pytest.raises(NotFound):
        registry.history("birds")
    with pytest.raises(NotFound):
        registry.promote("pets", 10**30)


def test_odd_names_and_reasons_are_refused(registry):
    publish(registry, 1)
    for name in ["", "a b", "../up", "a:1", "a@b", "a\n", "a\0", "x" * 65]:
        with pytest.raises(InvalidInput, match="cannot name a model"):
            registry.publish(name, tiny_bundle())
        with pytest.raises(InvalidInput, match="cannot name an alias"):
            registry.promote("pets", 1, alias=name)
    for reference in ["", "pets:", "pets:-1", "pets:1@a", "pets:" + "9" * 5000]:
        with pytest.raises(InvalidInput, match="not a model reference"):
            registry.resolve(reference)
    for reason in ["\0", "\ud800", "x" * 1001]:
        with pytest.raises(InvalidInput, match="reason"):
            registry.promote("pets", 1, reason=reason)


def test_a_bundle_that_does_not_run_as_it_claims_is_not_published(registry):
    bundle = tiny_bundle()
    lying = {**bundle.tensors, PROBE_LOGITS: bundle.tensors[PROBE_LOGITS] * -3}
    with pytest.raises(InvalidBundle):
        registry.publish("pets", replace(bundle, tensors=lying))
    assert "pets" not in registry.snapshot().models


def test_dropping_a_label_needs_force_which_is_recorded(registry):
    registry.publish("pets", tiny_bundle(("cat", "dog")))
    registry.publish("pets", tiny_bundle(("dog", "hen")))
    for share in (None, 0.1):
        with pytest.raises(PromotionRefused, match="drops labels that pets:1 has: 'cat'"):
            registry.promote("pets", 2, share=share)
    assert serving(registry) == 1
    change = registry.promote("pets", 2, force=True, reason="No cats here")
    assert registry.history("pets")[-1] == change
    assert (change.forced, change.previous, change.reason) == (True, 1, "No cats here")
    assert "'cat'" in change.overridden
    assert serving(registry) == 2


def test_without_clips_accuracy_counts_only_on_the_same_data_and_past_the_margin(registry):
    for accuracy, data in [(0.9, "a"), (0.87, "a"), (0.88, "a"), (0.1, "b")]:
        registry.publish("pets", tiny_bundle(accuracy=accuracy, evaluation_fingerprint=data))
    with pytest.raises(PromotionRefused, match=r"87\.0% against 90\.0%.*2 points"):
        registry.promote("pets", 2)
    registry.promote("pets", 3)
    assert "not compared" in registry.promote("pets", 4).comparison.summary
    assert serving(registry) == 4


def test_force_does_not_override_a_failed_checksum(registry):
    first, second, third = publish(registry, 3)
    registry.promote("pets", 2)
    for version in (first, third):
        registry._storage.put(version.bundle_file, registry.export(second))
    with pytest.raises(PromotionRefused, match="checksum"):
        registry.promote("pets", 3, force=True)
    with pytest.raises(PromotionRefused, match="checksum"):
        registry.rollback("pets")
    assert serving(registry) == 2


def test_of_racing_promotions_that_expect_a_version_one_wins(registry):
    publish(registry, 7)

    def promote(version):
        try:
            return registry.promote("pets", version, expected_version=1).version
        except Conflict:
            return None

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(promote, range(2, 8)))
    assert serving(registry) == winner
    registry.promote("pets", 1, alias="new", expected_version=0)
    with pytest.raises(Conflict, match="is version 1, not version 0"):
        registry.promote("pets", 2, alias="new", expected_version=0)


def test_rollbacks_walk_back_past_repeats_and_deleted_versions(registry):
    publish(registry, 5)
    for version in (2, 3, 3, 4):
        registry.promote("pets", version)
    registry.promote("pets", 5, alias="staging")
    assert registry.rollback("pets").version == 3
    registry.promote("pets", 5)
    registry.delete("pets", 2)
    assert [registry.rollback("pets").version for _ in range(2)] == [3, 1]
    with pytest.raises(Conflict, match="nothing before pets:1"):
        registry.rollback("pets")
    assert registry.model("pets").aliases == {"production": 1, "staging": 5}


def test_a_rollback_yields_to_a_promotion_that_lands_during_its_check(registry):
    publish(registry, 3)
    registry.promote("pets", 2)
    with pytest.raises(Conflict, match="changed meanwhile"):
        registry.rollback("pets", check=lambda _: registry.promote("pets", 3))
    assert serving(registry) == 3


def test_an_alias_does_not_move_unless_its_history_is_written(registry, monkeypatch):
    publish(registry, 2)
    before = registry.history("pets")
    monkeypatch.setattr(queries.history, "insert", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        registry.promote("pets", 2)
    with open_registry() as other:
        assert (serving(other), other.history("pets")) == (1, before)


def test_a_canary_keeps_its_share_until_it_is_rolled_back_or_promoted(registry):
    publish(registry, 3)
    registry.promote("pets", 2)
    registry.promote("pets", 3, share=0.25)
    snapshot = registry.snapshot()
    assert snapshot.canary("pets") == (registry.resolve("pets:3"), 0.25)
    assert (snapshot.canary("pets:2"), serving(registry)) == (None, 2)

    assert registry.rollback("pets").action == "end_canary"
    assert (serving(registry), registry.model("pets").canaries) == (2, {})
    registry.promote("pets", 3, share=0.5)
    registry.promote("pets", 3)
    assert (serving(registry), registry.model("pets").canaries) == (3, {})


def test_a_canary_needs_a_share_an_alias_and_another_version(registry):
    publish(registry, 2)
    for share in (0, 1, 10, float("nan")):
        with pytest.raises(InvalidInput, match="between 0 and 1"):
            registry.promote("pets", 2, share=share)
    with pytest.raises(NotFound, match="no alias"):
        registry.promote("pets", 2, share=0.1, alias="staging")
    with pytest.raises(Conflict, match="already pets:1"):
        registry.promote("pets", 1, share=0.1)


def test_a_version_in_use_stays_and_numbers_are_never_reused(registry):
    versions = publish(registry, 2)
    registry.promote("pets", 2, share=0.1)
    for number in (1, 2):
        with pytest.raises(Conflict, match=f"pets@production uses pets:{number}"):
            registry.delete("pets", number)
    registry.unalias("pets", "production")
    for number in (1, 2):
        registry.delete("pets", number)
    assert "pets" not in registry.snapshot().models
    assert not any(registry._storage.find(version.bundle_file) for version in versions)
    assert registry.publish("pets", tiny_bundle()).version == serving(registry) == 3
    assert [change.action for change in registry.history("pets")] == [
        *("publish", "promote", "publish", "canary", "unalias"),
        *("delete", "delete", "publish", "promote"),
    ]


def test_deleting_a_version_spares_the_bundle_of_its_twin(registry, monkeypatch):
    publish(registry, 2)
    twin = registry.publish("twin", tiny_bundle(seed=1))
    registry.delete("pets", 2)
    assert registry.bundle(twin).manifest.labels == ("cat", "dog")

    doomed = registry.publish("pets", tiny_bundle(seed=2))
    put = registry._storage.put

    def put_then_delete_the_twin(name, data):
        monkeypatch.setattr(registry._storage, "put", put)
        put(name, data)
        registry.delete("pets", doomed.version)

    monkeypatch.setattr(registry._storage, "put", put_then_delete_the_twin)
    late = registry.publish("twin", tiny_bundle(seed=2))
    assert late.digest == doomed.digest
    assert registry.bundle(late).manifest.labels == ("cat", "dog")


def test_a_snapshot_is_reused_until_anyone_changes_something(registry):
    publish(registry, 2)
    snapshot = registry.snapshot()
    with open_registry() as other:
        with pytest.raises(Conflict):
            other.delete("pets", 1)
        assert registry.snapshot() is snapshot
        other.promote("pets", 2)
    assert (snapshot.resolve("pets").version, serving(registry)) == (1, 2)


def test_keys_are_hashed_and_revocable(registry):
    admin, plain = registry.keys.create("ci", admin=True), registry.keys.create()
    snapshot = registry.snapshot()
    assert (snapshot.key(admin.key).admin, snapshot.key(plain.key).admin) == (True, False)
    assert snapshot.key(admin.key[:-1]) is snapshot.key("\ud800") is None
    with registry._database.read() as connection:
        assert admin.key not in str(connection.exec_driver_sql("SELECT * FROM api_keys").all())
    with pytest.raises(Conflict, match="already named ci"):
        registry.keys.create("ci")

    registry.keys.revoke("ci")
    registry.keys.revoke(plain.id)
    again = registry.keys.create("ci")
    assert [key.id for key in registry.snapshot().keys.values()] == [again.id]
    assert [bool(key.revoked_at) for key in registry.keys.list()] == [True, True, False]
    with pytest.raises(NotFound):
        registry.keys.revoke(plain.id)


def test_a_key_expires_even_in_a_snapshot_that_is_already_taken(registry, monkeypatch):
    made = registry.keys.create("visitor", expires="2h", models=["pets", "pets"])
    snapshot = registry.snapshot()
    key = snapshot.key(made.key)
    assert key.expires_at - key.created_at == timedelta(hours=2)
    assert (key.models, key.may_use("pets"), key.may_use("Pets")) == (("pets",), True, False)

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return key.expires_at

    monkeypatch.setattr(records, "datetime", Later)
    assert snapshot.key(made.key) is None
    again = registry.keys.create("visitor")
    assert registry.keys.revoke("visitor").id == again.id
    with pytest.raises(InvalidInput, match="admin key"):
        registry.keys.create(admin=True, models=["pets"])


def test_a_duration_is_read_as_people_write_it():
    for text, hours in {
        "90m": 1.5,
        "1h30m": 1.5,
        " 2 Days ": 48,
        "1.5d": 36,
        "2w": 336,
        "1mo": 720,
    }.items():
        assert parse_duration(text) == timedelta(hours=hours)
    for text in ["", "30", "0s", "-1d", "soon", "5ms", "999999999y", "1d" * 5000]:
        with pytest.raises(InvalidInput, match="not a duration"):
            parse_duration(text)


def test_a_rollback_names_its_target_and_goes_nowhere_else(registry):
    publish(registry, 4)
    registry.promote("pets", 2)
    for canary in (3, 4):
        registry.promote("pets", canary, share=0.1)
    plan = registry.plan_rollback("pets")
    assert (plan.action, plan.canary, plan.version) == ("end_canary", 4, 2)
    registry.rollback("pets", expected_target=2)
    assert registry.plan_rollback("pets").version == 1
    with pytest.raises(Conflict, match="at version 1, not at 2"):
        registry.rollback("pets", expected_target=2)
    assert serving(registry) == 2
