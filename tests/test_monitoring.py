"""The alert rules under promtool, and the dashboard's queries in a real Prometheus."""

import json
import math
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.clients import CLIP, publish, stream
from tests.support.registries import tiny_bundle
from tests.support.server import ADMIN, ADMIN_KEY, eventually, serve
from tests.support.services import free_ports, program, running, succeeds
from tests.support.sounds import pcm, sound

MONITORING = Path(__file__).parents[1] / "deploy" / "monitoring"
RULES = MONITORING / "alerts.yml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]

# Each series rises by this much in a minute, or stands at it if it is a gauge.
REQUESTS = 'earmark_requests_total{instance="a", route="/classify", status="%d"}'
LEVELS = 'earmark_level_seconds_total{model="birds", dbfs="%d"}'
FRAMES = 'earmark_frames_total{model="birds", version="%d", kind="%s"}'
UP, FAILED_LOADS = 'up{job="earmark"}', 'earmark_model_loads_total{outcome="failed"}'
HEALTHY = {
    UP: 1,
    REQUESTS % 200: 1000,
    REQUESTS % 422: 500,
    REQUESTS % 429: 5,
    REQUESTS % 503: 5,
    'earmark_in_flight{kind="streams"}': 300,
    'earmark_slots{kind="streams"}': 512,
    FAILED_LOADS: 0,
    "earmark_registry_up": 1,
    "earmark_silent_streams": 0,
    LEVELS % -90: 30,
    LEVELS % -45: 30,
    FRAMES % (1, "labelled"): 50,
    FRAMES % (1, "unknown"): 50,
    FRAMES % (1, "silent"): 0,
    FRAMES % (2, "labelled"): 0,
    FRAMES % (2, "unknown"): 0,
}
CHANGES = [
    (None, {}),
    (None, {FRAMES % (1, "silent"): 900}),
    (None, {FRAMES % (2, "unknown"): 1}),  # too few to tell
    (None, {LEVELS % -90: 1, LEVELS % -45: 0}),
    ("EarmarkDown", {UP: 0}),
    ("EarmarkErrors", {REQUESTS % 503: 50}),
    ("EarmarkRefusing", {REQUESTS % 429: 50}),
    ("EarmarkSaturated", {'earmark_in_flight{kind="streams"}': 500}),
    ("EarmarkLoadFailing", {FAILED_LOADS: 2}),
    ("EarmarkRegistryDown", {"earmark_registry_up": 0}),
    ("EarmarkDeadMicrophone", {"earmark_silent_streams": 1}),
    ("EarmarkSilentAudio", {LEVELS % -45: 0}),
    ("EarmarkUnknownSoundRising", {FRAMES % (1, "labelled"): 5}),
    ("EarmarkUnknownSoundRising", {FRAMES % (2, "unknown"): 10}),
]
BEFORE, AFTER = 200, 100  # minutes


def series(name, before, after):
    if "_total" in name:
        values = f"0+{before}x{BEFORE - 1} {before * BEFORE}+{after}x{AFTER}"
    else:
        values = f"{before}+0x{BEFORE - 1} {after}+0x{AFTER}"
    return {"series": name, "values": values}


def firing(minute, alert):
    return {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }


def test_each_fault_raises_its_alert_and_no_other(tmp_path):
    assert {alert for alert, _ in CHANGES} == {None, *(rule["alert"] for rule in ALERTS)}
    cases = [
        {
            "name": str(change),
            "interval": "1m",
            "input_series": [
                series(n, value, change.get(n, value)) for n, value in HEALTHY.items()
            ],
            "promql_expr_test": [firing(BEFORE + 1, None), firing(BEFORE + AFTER, alert)],
        }
        for alert, change in CHANGES
    ]
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": cases}))
    command = [program("promtool"), "test", "rules", tmp_path / "cases.yml"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A server, and a function that queries the Prometheus which scrapes it."""
    folder, [port] = tmp_path_factory.mktemp("prometheus"), free_ports(1)
    command = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    command += ["--config.file=config.yml", "--storage.tsdb.path=data"]
    with serve(folder / "home", workers=2, anonymous=False) as server:
        job = {
            "job_name": "earmark",
            "scrape_interval": "1s",
            "authorization": {"credentials": ADMIN_KEY},
            "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}],
        }
        config = {"rule_files": [str(RULES)], "scrape_configs": [job]}
        (folder / "config.yml").write_text(yaml.dump(config))
        with (
            running(command, folder / "log", cwd=folder),
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
        ):

            def query(text):
                text = re.sub(r"\$(instance|model)", ".*", text).replace("$__rate_interval", "5m")
                answer = client.get("/api/v1/query", params={"query": text})
                assert answer.status_code in (200, 503), answer.text  # 503 while it starts
                found = answer.json()["data"]["result"] if answer.is_success else []
                values = [float(each["value"][1]) for each in found]
                return [value for value in values if not math.isnan(value)]

            eventually(lambda: succeeds(lambda: query("up == 1"), httpx.TransportError))
            yield server, query


def test_every_panel_has_data_and_every_rule_its_series(watched):
    server, query = watched
    selectors = re.findall(r"earmark_\w+(?:\{.*?\})?", " ".join(rule["expr"] for rule in ALERTS))
    lacking = {*QUERIES, *(each for each in selectors if "status" not in each)}
    number = publish(server, "starter", tiny_bundle())["version"]
    path = "/admin/models/starter/shadow"
    server.client.put(path, json={"version": number}, headers=ADMIN).raise_for_status()

    def all_have_data():
        server.client.post("/classify?threshold=0", content=CLIP, headers=ADMIN).raise_for_status()
        lacking.difference_update([text for text in lacking if query(text)])
        time.sleep(0.3)
        return not lacking

    with suppress(TimeoutError):
        eventually(all_have_data)
    assert not lacking


def test_one_dead_microphone_among_others_is_counted_and_named(watched):
    server, query = watched
    with (
        stream(server, additional_headers=ADMIN | {"X-Request-ID": "barn"}, max_queue=None) as dead,
        stream(server, additional_headers=ADMIN, max_queue=None) as live,
    ):
        live.send(bytes(50 * 32000) + pcm(sound(5, 16000)) + bytes(30 * 32000))
        dead.send(bytes(61 * 32000))
        eventually(lambda: query("sum(earmark_level_seconds_total{dbfs='-90'}) > 130"))
        eventually(lambda: query("earmark_silent_streams") == [1])
        [line] = eventually(lambda: [line for line in server.log() if line["level"] == "warning"])
        assert line["message"] == "Stream barn, of key EARMARK_ADMIN_KEY, has no signal"
        dead.send(pcm(sound(2, 16000)))
        eventually(lambda: query("earmark_silent_streams") == [0])
