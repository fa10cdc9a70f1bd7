"""Registries on each kind of backend, and bundles small enough to publish by the hundred."""

from functools import partial

import pytest


def tiny_bundle(labels=("cat", "dog"), seed=0, report=None, **metrics):
    from benchmarks.bundles import trained_like
    from earmark.model.layers import BatchNorm, Conv, Dense, GlobalPool, ReLU
    from earmark.model.manifest import Manifest
    from earmark.model.network import Network
    from earmark.runtime.torch.reference import seal

    conv = Conv(channels=4, kernel=(1, 16), stride=(1, 8))
    layers = (conv, BatchNorm(), ReLU(), GlobalPool(), Dense(width=len(labels)))
    network = Network(architecture="tiny", sample_rate=8000, frame_samples=4000, layers=layers)
    manifest = Manifest(network=network, labels=labels, metrics=metrics)
    return seal(manifest, trained_like(network, seed), report)


def as_tester(registry):
    """The registry's changes, by one actor and with the real check."""
    from earmark.comparison import compare
    from earmark.runtime.runners import load_runner

    load = partial(load_runner, device="cpu")
    registry.promote = partial(registry.promote, compare=partial(compare, load=load))
    checked = {"actor": "tester", "check": load}
    for name in ("publish", "promote", "rollback"):
        setattr(registry, name, partial(getattr(registry, name), **checked))
    for name in ("delete", "unalias"):
        setattr(registry, name, partial(getattr(registry, name), actor="tester"))
    return registry


def open_registry():
    from earmark.registry.registry import Registry
    from earmark.settings import Settings

    return as_tester(Registry.open(Settings()))


@pytest.fixture
def registry(backend):
    with open_registry() as registry:
        yield registry


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """Points this process and its children at an empty registry on SQLite and a folder."""
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def shared(embedded, postgres, s3_url, monkeypatch):
    """The same, on PostgreSQL and S3."""
    with postgres.new_database() as database_url:
        monkeypatch.setenv("EARMARK_DATABASE_URL", database_url)
        monkeypatch.setenv("EARMARK_STORAGE_URL", s3_url)
        yield


@pytest.fixture(params=["embedded", "shared"])
def backend(request):
    request.getfixturevalue(request.param)
    return request.param
