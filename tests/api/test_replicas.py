"""Two replicas on PostgreSQL and S3, behind nginx with the configuration that ships."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pytest
import soundfile
from websockets.sync.client import connect

from benchmarks.bundles import make_bundle, noise
from tests.support.nginx import nginx_command, upstream
from tests.support.registries import open_registry
from tests.support.server import ADMIN, eventually, serve
from tests.support.services import free_ports, running, succeeds

PROXY_CONFIGURATION = Path(__file__).parents[2] / "deploy" / "nginx" / "earmark.conf"
CLIENTS = 3


def wav(seconds):
    file = io.BytesIO()
    soundfile.write(file, noise(int(seconds * 16_000)), 16_000, format="WAV")
    return file.getvalue()


CLIP = wav(2)


@contextmanager
def nginx(folder, replicas):
    [port] = free_ports(1)
    site = PROXY_CONFIGURATION.read_text().replace("listen 8000", f"listen 127.0.0.1:{port}")
    command = nginx_command(folder, upstream(replica.port for replica in replicas) + site)
    with running(command, folder / "nginx.log"):
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: succeeds(lambda: httpx.get(f"{url}/readyz"), httpx.HTTPError))
        yield url


class Cluster(NamedTuple):
    proxy: httpx.Client  # with a key from the database
    replicas: list
    registry: object

    def answering(self):
        headers = self.proxy.headers
        answers = [r.client.post("/classify", content=CLIP, headers=headers) for r in self.replicas]
        return {answer.raise_for_status().json()["model"]["version"] for answer in answers}

    def promote(self, version):
        body = {"version": version}
        self.proxy.post("/admin/models/pets/promote", json=body, headers=ADMIN).raise_for_status()


@pytest.fixture
def cluster(shared, tmp_path):
    with ExitStack() as stack:
        registry = stack.enter_context(open_registry())
        for seed in range(3):
            registry.publish("pets", make_bundle(seed=seed))
        key = {"Authorization": f"Bearer {registry.keys.create().key}"}
        replicas = [
            stack.enter_context(serve(tmp_path / home, default_model="pets")) for home in "ab"
        ]
        url = stack.enter_context(nginx(tmp_path, replicas))
        proxy = stack.enter_context(httpx.Client(base_url=url, headers=key, timeout=120))
        yield Cluster(proxy, replicas, registry)
        assert [line for r in replicas for line in r.log() if "traceback" in line] == []


@contextmanager
def load(cluster):
    """Clients that classify through the proxy. The list fills with responses, or errors."""
    outcomes, stop = [], threading.Event()

    def classify():
        with httpx.Client(base_url=cluster.proxy.base_url, timeout=120) as client:
            while not stop.wait(0.01):
                try:
                    outcome = client.post("/classify", content=CLIP, headers=cluster.proxy.headers)
                except httpx.TransportError as error:
                    outcome = error
                outcomes.append(outcome)

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(classify) for _ in range(CLIENTS)]
        try:
            yield outcomes
        finally:
            stop.set()
    for client in clients:
        client.result()


def wait_for_more(outcomes, count=30):
    enough = len(outcomes) + count
    eventually(lambda: len(outcomes) >= enough)


def failures(outcomes):
    return [each for each in outcomes if isinstance(each, Exception) or each.status_code != 200]


def cat_by_frame(answer):
    return [part["probabilities"]["cat"] for part in (answer, *answer["frames"])]


def test_a_hundred_promotions_under_load_fail_nothing_mix_nothing_and_leak_nothing(cluster):
    megabytes = []
    with load(cluster) as outcomes:
        for promotion in range(1, 101):
            version = promotion % 3 + 1  # three, so that each is unloaded before it returns
            cluster.promote(version)
            eventually(lambda version=version: cluster.answering() == {version})
            megabytes.append([r.process.memory_info().rss / 1e6 for r in cluster.replicas])
    # The least of twenty readings, since the allocator holds on to freed memory now and then.
    early, late = np.min(megabytes[10:30], axis=0), np.min(megabytes[80:], axis=0)
    print(f"{len(outcomes)} requests; the replicas held {early} MB early on, and {late} MB late")

    assert failures(outcomes) == []
    pinned = {
        version: cat_by_frame(
            cluster.proxy.post(f"/classify?model=pets:{version}", content=CLIP).json()
        )
        for version in (1, 2, 3)
    }
    for answer in (outcome.json() for outcome in outcomes):
        matching = [v for v in pinned if cat_by_frame(answer) == pytest.approx(pinned[v], abs=2e-4)]
        assert matching == [answer["model"]["version"]]
    assert {outcome.json()["model"]["version"] for outcome in outcomes} == {1, 2, 3}
    assert all(r.metric("earmark_model_loads_total") >= 100 for r in cluster.replicas)
    assert max(late - early) < 20  # keeping the weights alone would add over 30


def test_the_service_outlives_its_database_and_then_a_replica(cluster, postgres):
    def registry_is_up():
        return {
            r.client.get("/status", headers=ADMIN).json()["registry_up"] for r in cluster.replicas
        }

    with load(cluster) as outcomes:
        postgres.kill()
        try:
            eventually(lambda: registry_is_up() == {False})
            wait_for_more(outcomes)
            assert cluster.proxy.get("/readyz").status_code == 200
            with pytest.raises(httpx.HTTPStatusError, match="503"):
                cluster.promote(2)
        finally:
            postgres.start()
        cluster.promote(3)
        eventually(lambda: cluster.answering() == {3})
    assert failures(outcomes) == []

    with load(cluster) as outcomes:
        wait_for_more(outcomes)
        cluster.replicas[0].process.kill()
        wait_for_more(outcomes)
    # An answer that had begun to arrive is the one thing that no proxy can ask for again.
    assert all("complete message body" in str(failure) for failure in failures(outcomes))
    cluster.promote(2)
    assert cluster.proxy.post("/classify", content=CLIP).json()["model"]["version"] == 2
    moves = [c.version for c in cluster.registry.history("pets") if c.action == "promote"]
    assert moves == [1, 3, 2]


def test_the_proxy_passes_long_uploads_and_streams_but_not_strangers(cluster, tmp_path):
    proxy, long = cluster.proxy, wav(330)
    assert len(long) > 10_000_000
    for content in (long, iter([long[:1000], long[1000:]]), wav(300)):
        answer = proxy.post("/classify?frames=false&overlap=0", content=content).json()
        assert answer["audio"]["duration"] >= 300

    url = str(proxy.base_url).rstrip("/")
    address = f"{url.replace('http', 'ws')}/stream?sample_rate=16000&encoding=f32le"
    key = {"Authorization": proxy.headers["Authorization"]}
    with connect(address, origin=url, additional_headers=key) as stream:
        stream.send(noise(16_000).tobytes())
        while (message := json.loads(stream.recv(timeout=60)))["type"] != "frame":
            pass
        assert message["start"] == 0

    assert httpx.post(f"{url}/classify", content=CLIP).status_code == 401
    assert "temporary file" not in (tmp_path / "nginx.log").read_text()
