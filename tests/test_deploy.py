"""The deployment files, as far as they can be run without a Docker engine or a cluster."""

import json
import subprocess
import tomllib
from pathlib import Path

import httpx
import pytest
import yaml
from kubernetes_validate import validate

from benchmarks.bundles import make_bundle
from benchmarks.camera import camera
from earmark.model.archive import pack
from earmark.settings import Settings
from tests.live.audio import LABEL, RATE, bursts, loudness_bundle
from tests.live.webhooks import receiver
from tests.support.compose import Compose, read_services
from tests.support.datasets import HERTZ, write, write_classes
from tests.support.server import ADMIN, ADMIN_KEY, eventually
from tests.support.services import S3_KEYS, free_ports, mediamtx, program

ROOT = Path(__file__).parents[1]
KUBERNETES = ROOT / "deploy" / "kubernetes"
DRAIN_SECONDS = Settings.model_fields["drain_seconds"].default
SETTINGS = [f"EARMARK_{name.upper()}" for name in Settings.model_fields]
EARMARK_SERVICES = ("api", "trainer", "migrate")

every_combination = pytest.mark.parametrize(
    "overrides", [(), ("gpu",), ("replicas",), ("replicas", "gpu")], ids="+".join
)


@every_combination
def test_compose_publishes_one_loopback_port_and_shares_one_registry(overrides, tmp_path):
    services = read_services(tmp_path, overrides)
    published = {n: [p["host_ip"] for p in s["ports"]] for n, s in services.items() if "ports" in s}
    assert published == {"proxy" if "replicas" in overrides else "api": ["127.0.0.1"]}

    registries = set()
    for name in EARMARK_SERVICES:
        variables = services[name]["environment"]
        assert {variable for variable in variables if "EARMARK_" in variable} <= set(SETTINGS)
        assert not variables.get("EARMARK_ADMIN_KEY")
        storage = variables.get("EARMARK_STORAGE_URL") or services[name]["volumes"][0]["source"]
        registries.add((variables["EARMARK_DATABASE_URL"], storage))
    assert len(registries) == 1
    assert services["api"]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


@every_combination
def test_compose_passes_every_setting_but_keeps_the_home_on_its_volume(overrides, tmp_path):
    names = [*SETTINGS, *S3_KEYS, "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_SESSION_TOKEN"]
    dotenv = {name: f"my-{name.lower()}" for name in names} | {"EARMARK_DRAIN_SECONDS": "900"}
    services = read_services(tmp_path, overrides, **dotenv)
    for name in EARMARK_SERVICES:
        passed = {variable: services[name]["environment"].get(variable) for variable in names}
        assert passed == dotenv | {"EARMARK_HOME": "/var/lib/earmark"}
    assert services["api"]["stop_grace_period"] == "15m10s"


@pytest.mark.parametrize(
    ("overrides", "dotenv", "workers"),
    [((), {}, "0"), (("gpu",), {}, "4"), (("replicas", "gpu"), {"WORKERS": 12}, "12")],
)
def test_a_gpu_is_fed_by_several_workers(overrides, dotenv, workers, tmp_path):
    assert read_services(tmp_path, overrides, **dotenv)["api"]["command"][-2:] == [
        "--workers",
        workers,
    ]


def test_only_the_s3_proxy_can_reach_seaweedfs(tmp_path):
    services = read_services(tmp_path, ["replicas"])
    networks = services.pop("storage")["networks"].keys()
    assert [name for name, service in services.items() if service["networks"] & networks] == ["s3"]


def classify(compose, clip):
    """Which version of `tones` answers, and its most likely class."""
    url = f"{compose.url}/classify?model=tones"
    answer = httpx.post(url, content=clip.read_bytes(), timeout=60).raise_for_status().json()
    probabilities = answer["probabilities"]
    return answer["model"]["version"], max(probabilities, key=probabilities.get)


def test_the_compose_services_train_promote_and_serve(tmp_path):
    write_classes(tmp_path / "data" / "tones", 15)
    (tmp_path / "data" / "quick.toml").write_text(
        "frame_seconds = 0.5\nepochs = 3\naugment = false"
    )
    (tmp_path / "data" / "untrained.zip").write_bytes(pack(make_bundle(labels=sorted(HERTZ))))
    clip = write(tmp_path / "high" / "new.wav")
    dotenv = {
        "POSTGRES_PASSWORD": "p@ss/word",
        "EARMARK_ADMIN_KEY": ADMIN_KEY,
        "EARMARK_MAX_UPLOAD_BYTES": "100kB",
    }

    with Compose(read_services(tmp_path, **dotenv)) as compose:
        compose.up()
        compose.run("trainer", "models", "import", "/data/untrained.zip", "--name", "tones")
        recipe = ("--arch", "m5-mfcc", "--recipe", "/data/quick.toml")
        trained = compose.run(
            "trainer", "train", "/data/tones", "--name", "tones", *recipe, "--json"
        )
        assert json.loads(trained)["version"] == 2
        assert classify(compose, clip)[0] == 1

        promote = f"{compose.url}/admin/models/tones/promote"
        assert httpx.post(promote, json={"version": 2}).status_code == 401
        httpx.post(promote, json={"version": 2}, headers=ADMIN, timeout=60).raise_for_status()
        eventually(lambda: classify(compose, clip) == (2, "high"))
        assert httpx.post(f"{compose.url}/classify", content=bytes(100_001)).status_code == 413


def test_the_listen_service_hears_a_camera_through_the_api(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "noise.zip").write_bytes(pack(loudness_bundle()))
    [port] = free_ports(1)
    with (
        mediamtx(tmp_path, port),
        camera(port, bursts(3, (1, 1.5)), RATE, "pcm_mulaw") as url,
        receiver(lambda _: 200) as (hook, requests),
    ):
        dotenv = {"EARMARK_SOURCES": f"door={url} yard={url}", "EARMARK_WEBHOOK": hook}
        assert "listen" not in read_services(tmp_path, **dotenv, EARMARK_DEFAULT_MODEL="noise")
        command = [program("docker-compose"), "--profile=*", "config", "--format=json"]
        services = json.loads(subprocess.check_output(command, cwd=tmp_path, env={}))["services"]

        def onsets():
            reports = [json.loads(body) for _, body in requests]
            return {(each["source"], each["label"]) for each in reports if each["type"] == "onset"}

        with Compose(services) as compose:
            compose.run("trainer", "models", "import", "/data/noise.zip", "--name", "noise")
            compose.up("listen")
            eventually(lambda: onsets() == {("door", LABEL), ("yard", LABEL)})


def test_the_replicas_serve_what_the_trainer_stored_in_s3(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "tones.zip").write_bytes(pack(make_bundle()))
    clip = write(tmp_path / "high" / "new.wav")

    with Compose(read_services(tmp_path, ["replicas"], **S3_KEYS)) as compose:
        compose.run("trainer", "models", "import", "/data/tones.zip", "--name", "tones")
        compose.up()
        assert [classify(compose, clip)[0] for _ in range(4)] == [1] * 4
        unsigned = f"{compose.address('s3')}/earmark/"
        assert httpx.get(unsigned).status_code == 403


def test_a_compose_backup_restores_on_new_volumes(tmp_path):
    """The commands are those of docs/deploy.md."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "tones.zip").write_bytes(pack(make_bundle()))
    clip = write(tmp_path / "high" / "new.wav")
    services = read_services(tmp_path)

    with Compose(services) as compose:
        compose.run("trainer", "models", "import", "/data/tones.zip", "--name", "tones")
        compose.up()
        before = classify(compose, clip)
        dump = compose.exec("database", "pg_dump", "-U", "earmark", "-Fc")
        bundles = compose.exec("api", "tar", "-c", "bundles")

    with Compose(services) as compose:
        compose.up("database")
        compose.exec("database", "pg_restore", "-U", "earmark", "-d", "earmark", "-1", stdin=dump)
        compose.exec("api", "tar", "-x", stdin=bundles)
        compose.run("trainer", "models", "claim-storage")
        compose.up()
        assert classify(compose, clip) == before
        assert json.loads(compose.run("trainer", "models", "prune", "--json"))["owner"]


def test_the_manifests_name_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"newTag: {version}\n" in (KUBERNETES / "kustomization.yaml").read_text()
    assert f"earmark:{version}\n" in (KUBERNETES / "trainer.yaml").read_text()


@pytest.mark.parametrize("file", ["api.yaml", "scaling.yaml", "trainer.yaml"])
def test_the_kubernetes_manifests_fit_their_schemas(file):
    for resource in yaml.safe_load_all((KUBERNETES / file).read_text()):
        validate(resource, "1.33", strict=True)


def test_a_pod_is_probed_where_the_server_answers_and_has_time_to_drain(server):
    deployment, _ = yaml.safe_load_all((KUBERNETES / "api.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert server.client.get(pod["containers"][0][probe]["httpGet"]["path"]).status_code == 200
    assert pod["terminationGracePeriodSeconds"] > DRAIN_SECONDS
