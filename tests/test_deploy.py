"""The deployment files, as far as they can be checked without a Docker engine or a cluster."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate

from earmark.settings import Settings
from tests.support.services import program

ROOT = Path(__file__).parents[1]
KUBERNETES = ROOT / "deploy" / "kubernetes"
DRAIN_SECONDS = Settings.model_fields["drain_seconds"].default


def compose(*overrides):
    files = ["docker-compose.yml", *(f"deploy/compose.{name}.yml" for name in overrides)]
    command = [program("docker-compose"), *(f"--file={file}" for file in files), "--profile=jobs"]
    environment = {"PATH": os.environ["PATH"], "COMPOSE_DISABLE_ENV_FILE": "1"}
    output = subprocess.check_output(
        [*command, "config", "--format=json"], cwd=ROOT, env=environment
    )
    return json.loads(output)["services"]


@pytest.mark.parametrize("overrides", [(), ("gpu",), ("replicas",), ("replicas", "gpu")])
def test_compose_publishes_one_loopback_port_and_shares_one_registry(overrides, monkeypatch):
    services = compose(*overrides)
    published = {n: [p["host_ip"] for p in s["ports"]] for n, s in services.items() if "ports" in s}
    assert published == {"proxy" if "replicas" in overrides else "api": ["127.0.0.1"]}

    registries = set()
    for name in ("api", "trainer", "migrate"):
        variables = {k: v for k, v in services[name]["environment"].items() if "EARMARK_" in k}
        assert {k.removeprefix("EARMARK_").lower() for k in variables} <= set(Settings.model_fields)
        with monkeypatch.context() as patch:
            for variable, value in variables.items():
                patch.setenv(variable, value)
            settings = Settings()
        assert settings.admin_key is None
        storage = settings.storage_url or services[name]["volumes"][0]["source"]
        registries.add((settings.database_url, storage))
    assert len(registries) == 1
    assert services["api"]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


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
