import asyncio
import gc
import threading
import weakref
from contextlib import ExitStack, closing

import pytest

from earmark.api import health
from earmark.errors import InvalidBundle, NotFound, Unavailable
from earmark.runtime.runners import load_runner
from earmark.serving.pool import Pool
from earmark.serving.service import Service
from earmark.serving.shared import WorkerRecord
from earmark.settings import Settings
from tests.support.registries import open_registry, tiny_bundle
from tests.support.server import eventually


class Loader:
    def __init__(self):
        self.allowed = threading.Event()
        self.allowed.set()
        self.broken = False
        self.threads = set()

    def __call__(self, bundle):
        self.threads.add(threading.current_thread())
        assert self.allowed.wait(60)
        if self.broken:
            raise InvalidBundle("It gives other answers here.")
        return load_runner(bundle, "cpu")


@pytest.fixture
def registry(embedded):
    with open_registry() as registry:
        for seed in range(4):
            registry.publish("birds", tiny_bundle(seed=seed))
        yield registry


@pytest.fixture
def loader():
    return Loader()


@pytest.fixture
def start(registry, loader):
    with ExitStack() as stack:
        yield lambda default="birds", most=8: stack.enter_context(
            closing(Pool(registry, loader, default, most, set, lambda error: None, WorkerRecord()))
        )


def answering(pool, reference="birds"):
    route = pool.route(reference)
    eventually(lambda: route.model)
    return route.pick().id.version


def test_a_promotion_takes_over_once_warm_and_the_old_version_is_freed(start, registry, loader):
    pool = start()
    assert answering(pool) == 1
    running_request = pool.default.pick()
    old = weakref.ref(running_request.runner)
    loader.allowed.clear()
    registry.promote("birds", 2)
    eventually(lambda: pool.default.loading)
    assert answering(pool) == 1
    loader.allowed.set()
    eventually(lambda: answering(pool) == 2)
    assert (pool.loaded(), running_request.id.version) == ([("birds", 2)], 1)
    assert threading.current_thread() not in loader.threads
    gc.disable()  # it must go at once, not whenever the collector comes by
    try:
        del running_request
        eventually(lambda: old() is None)
    finally:
        gc.enable()


def test_a_failed_load_keeps_the_old_version_and_is_tried_again(start, registry, loader):
    pool = start()
    assert answering(pool) == 1
    loader.broken = True
    registry.promote("birds", 2)
    ((version, failure),) = eventually(pool.failures).items()
    assert (version.version, answering(pool)) == (2, 1)
    assert "other answers" in failure.detail
    with pytest.raises(Unavailable, match="other answers"):
        pool.route("birds:2").pick()
    loader.broken = False
    eventually(lambda: answering(pool) == 2)
    assert pool.failures() == {}


def test_the_least_used_versions_are_evicted_but_never_the_default(start):
    pool = start(most=3)
    for number in (1, 2, 3, 2, 4):
        assert answering(pool, f"birds:{number}") == number
    assert pool.loaded() == [("birds", 1), ("birds", 2), ("birds", 4)]
    assert answering(pool, "birds:3") == 3


def test_more_versions_at_once_than_fit_are_all_answered(start):
    pool = start(most=1)
    routes = [pool.route(f"birds:{number}") for number in (2, 3, 4)]
    eventually(lambda: all(route.model for route in routes))
    assert [route.pick().id.version for route in routes] == [2, 3, 4]
    assert pool.loaded() == [("birds", 1)]


def test_a_canary_gets_its_share_of_the_alias_only(start, registry):
    registry.promote("birds", 2, share=0.25)
    pool = start()
    eventually(lambda: len(pool.loaded()) == 2)
    versions = [pool.default.pick().id.version for _ in range(20_000)]
    assert versions.count(2) / len(versions) == pytest.approx(0.25, abs=0.03)
    assert {answering(pool, "birds:1") for _ in range(100)} == {1}
    registry.rollback("birds")
    eventually(lambda: pool.loaded() == [("birds", 1)])


def test_a_deleted_version_stops_answering(start, registry):
    pool = start()
    assert answering(pool, "birds:3") == 3
    registry.delete("birds", 3)
    pool.refresh().result()
    with pytest.raises(NotFound):
        pool.route("birds:3")


def test_a_default_model_may_be_trained_after_the_start(start, registry):
    pool = start("frogs")
    with pytest.raises(Unavailable, match=r"No model is named 'frogs'\.$"):
        pool.default.pick()
    registry.publish("frogs", tiny_bundle())
    assert eventually(lambda: pool.default.model).id == ("frogs", 1)


def test_models_and_keys_outlast_the_registry(start, registry, monkeypatch):
    secret = registry.keys.create().key
    pool = start()
    assert answering(pool) == 1

    def down(*_):
        raise Unavailable("The database is down.")

    with monkeypatch.context() as patch:
        patch.setattr(registry, "snapshot", down)
        eventually(lambda: not pool.is_current)
        assert answering(pool) == 1
        assert pool.snapshot.key(secret)
    registry.promote("birds", 2)
    eventually(lambda: pool.is_current and answering(pool) == 2)


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_readiness_follows_inference(embedded, monkeypatch, fault):
    monkeypatch.setattr(health, "TRUSTED_SECONDS", 0)
    mended, calls = threading.Event(), []

    async def probe(service):
        readiness = health.Readiness(service)
        await readiness.check()
        runner = service.pool.default.model.runner

        def faulty(spans, score=runner.score):
            calls.append(spans)
            assert mended.wait(60 if fault == "hangs" else 0)
            return score(spans)

        runner.score = faulty
        with monkeypatch.context() as patch:
            patch.setattr(health, "TRIAL_SECONDS", 0.05 if fault == "hangs" else 60)
            for _ in range(3):
                with pytest.raises(Unavailable) as refusal:
                    await readiness.check()
                assert refusal.value.code == "inference_failed"
        assert len(calls) <= (1 if fault == "hangs" else 3)
        mended.set()
        await readiness.check()

    with closing(Service(Settings())) as service:
        eventually(lambda: service.pool.default.model)
        asyncio.run(probe(service))
