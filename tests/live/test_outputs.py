import base64
import hmac
import json
import threading
from contextlib import closing, contextmanager
from subprocess import PIPE, Popen

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from earmark.live import mqtt, reader, webhook
from earmark.live.reports import QUEUED_REPORTS
from tests.live.audio import LABEL, RATE, bursts, pcm
from tests.live.webhooks import receiver
from tests.support.server import EARMARK, eventually
from tests.support.services import free_ports, mosquitto

RAW = "door=-", "--sample-rate", RATE
STATE = "house/ears/door/sounds/bang%2Fcrash %231"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(reader, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def test_a_webhook_gets_every_report_signed_though_it_starts_late(listen):
    [port], secret = free_ports(1), f"whsec_{base64.b64encode(b'a key').decode()}"
    url = f"http://me:s3cr3t@127.0.0.1:{port}/hook"
    listening = listen(*RAW, "--webhook", url, "--webhook-secret", secret)
    listening.feed(pcm(bursts(5, (1, 2))))
    listening.wait_for(type="end")
    with receiver(lambda _: 204, port) as (_, requests):
        eventually(lambda: requests)
        listening.end()
    assert [json.loads(body) for _, body in requests] == listening.reports()
    for headers, body in requests:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(b"a key", signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
    assert "s3cr3t" not in listening.text


def test_a_webhook_hears_of_the_end_though_stdout_was_closed(home):
    with receiver(lambda _: 200) as (url, requests):
        command = [EARMARK, "listen", *map(str, RAW), "--webhook", url]
        with Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE) as process:
            process.stdin.write(pcm(bursts(3, (1, 3))))
            assert any(b"began" in line for line in process.stdout)
            process.stdout.close()
    assert [json.loads(body)["type"] for _, body in requests][-3:] == ["event", "end", "status"]


def test_a_report_that_a_webhook_refuses_does_not_hold_up_the_next():
    answers, warnings = {0: [503] * 6 + [200], 1: [400], 2: [500] * 5, 3: [200]}, []
    with (
        receiver(lambda report: answers[report["n"]].pop(0)) as (url, requests),
        closing(webhook.Webhook(url, None, warnings.append)) as hook,
    ):
        for number in answers:
            hook.tell({"n": number})
        eventually(lambda: not any(answers.values()))
    assert len({headers["webhook-id"] for headers, _ in requests}) == 4
    assert warnings[-1].endswith("Dropped in all: 2.")


def test_a_stuck_webhook_loses_the_oldest_reports(monkeypatch):
    monkeypatch.setattr(webhook, "QUEUED_REPORTS", 5)
    released, warnings = threading.Event(), []
    with (
        receiver(lambda _: released.wait() and 200) as (url, requests),
        closing(webhook.Webhook(url, None, warnings.append)) as hook,
    ):
        hook.tell({"n": -1})
        eventually(lambda: requests)
        for number in range(5 + 64):
            hook.tell({"n": number})
        assert warnings[-1].endswith("Reports dropped so far: 64.")
        released.set()
        eventually(lambda: any(body == b'{"n":64}' for _, body in requests))
    assert next(json.loads(body)["n"] for _, body in requests if b"-1" not in body) == 64


@contextmanager
def subscribed(port):
    """Each topic's latest message."""
    latest, client = {}, Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: latest.update({message.topic: message.payload})
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.loop_start()
    try:
        yield latest
    finally:
        client.disconnect()
        client.loop_stop()


def test_mqtt_has_the_current_states_after_a_restart_and_a_will(listen, tmp_path):
    [port] = free_ports(1)
    with mosquitto(tmp_path, port), subscribed(port) as latest:
        listening = listen(*RAW, "--mqtt", f"mqtt://127.0.0.1:{port}/house/ears")
        eventually(lambda: latest.get(STATE) == b"OFF")
        listening.feed(pcm(bursts(3, (1, 3))))
        onset = listening.wait_for(type="onset")
        eventually(lambda: b"onset" in latest.get("house/ears/door/reports", b""))
        assert (latest[STATE], json.loads(latest["house/ears/door/reports"])) == (b"ON", onset)
    listening.feed(pcm(bursts(6, (4, 6))))
    listening.wait_for(2, type="onset")

    with mosquitto(tmp_path, port), subscribed(port) as latest:
        eventually(lambda: len(latest.keys() - {"house/ears/door/reports"}) >= 4)
        [sensor] = (json.loads(v) for k, v in latest.copy().items() if k.endswith("/config"))
        assert (sensor["name"], sensor["state_topic"]) == (LABEL, STATE)
        assert latest[STATE] == b"ON"
        assert [latest[each["topic"]] for each in sensor["availability"]] == [b"online"] * 2
        listening.process.kill()
        eventually(lambda: latest["house/ears/status"] == b"offline")

        # The next run has another model, and must still clear what this one left on.
        url = f"mqtt://127.0.0.1:{port}/house/ears"
        with closing(mqtt.Mqtt(url, ["door"], "", pytest.fail)):
            eventually(lambda: (latest[STATE], latest["house/ears/status"]) == (b"OFF", b"online"))
        eventually(lambda: latest["house/ears/status"] == b"offline")


def test_a_dead_broker_has_a_bounded_queue(monkeypatch):
    monkeypatch.setattr(mqtt, "FLUSH_SECONDS", 0)
    url, warnings = f"mqtt://127.0.0.1:{free_ports(1)[0]}", []
    with closing(mqtt.Mqtt(url, ["door"], "", warnings.append)) as output:
        for _ in range(QUEUED_REPORTS + 8):
            output.tell({"type": "event", "source": "door"})
    assert "The MQTT broker is too far behind. Reports dropped so far: 8." in warnings
    assert "The MQTT broker missed reports. Dropped in all: 1,008." in warnings
