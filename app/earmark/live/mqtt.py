"""Publishing to an MQTT broker: every report, and a state for each source and class."""

import hashlib
import re
import threading
import time
from collections import deque
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import orjson
from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from earmark.errors import InvalidInput
from earmark.live.reader import LONGEST_WAIT_SECONDS
from earmark.live.reports import FLUSH_SECONDS, QUEUED_REPORTS, Drops, Report, Warn
from earmark.live.sources import check_url

KEEPALIVE_SECONDS = 20
ANNOUNCED_CLASSES = 64  # a model with more gets a sensor for a class only once it is heard
NOT_IN_TOPICS = r"[/+#%\x00-\x1f\x7f-\x9f]"


class Mqtt:
    """States are not queued: each connection publishes the current ones, so none is ever stale."""

    def __init__(self, url: str, sources: Sequence[str], discovery: str, warn: Warn) -> None:
        check_url(url, "--mqtt", ("mqtt", "mqtts"))
        parts = urlsplit(url)
        self._prefix = unquote(parts.path).strip("/") or "earmark"
        if re.search(NOT_IN_TOPICS, (self._prefix + discovery).replace("/", "")):
            raise InvalidInput("An MQTT topic's prefix cannot hold +, # or %.")
        self._sources, self._discovery, self._warn = sources, discovery.strip("/"), warn
        self._origin = {"name": "Earmark", "sw_version": version("earmark")}
        self._drops = Drops("The MQTT broker", warn)
        self._status = f"{self._prefix}/status"
        self._states = {self._topic(source, "status"): "offline" for source in sources}
        self._states[self._status] = "online"
        self._lock, self._trouble = threading.RLock(), ""
        self._sensors, self._unsent = set[str](), deque[MQTTMessageInfo]()

        client = self._client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if is_secure := parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(self._status, "offline", qos=1, retain=True)
        client.max_queued_messages_set(QUEUED_REPORTS)
        client.reconnect_delay_set(1, LONGEST_WAIT_SECONDS)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_connect_fail = lambda *_: self._note("cannot be reached")
        port = parts.port or (8883 if is_secure else 1883)
        client.connect_async(parts.hostname or "", port, KEEPALIVE_SECONDS)
        client.loop_start()

    def tell(self, report: Report) -> None:
        source = report.get("source")
        match report["type"]:
            case "model" if len(report["labels"]) <= ANNOUNCED_CLASSES:
                for name in self._sources:
                    for label in report["labels"]:
                        self._sensor(name, label)
            case "onset" | "end" as kind:
                state = "ON" if kind == "onset" else "OFF"
                self._set(self._sensor(report["source"], report["label"]), state)
            case "status":
                state = "online" if report["status"] in ("listening", "silent") else "offline"
                self._set(self._topic(report["source"], "status"), state)
        topic = self._topic(source, "reports") if source else f"{self._prefix}/model"
        self._queue(topic, orjson.dumps(report))

    def close(self) -> None:
        self._set(self._status, "offline")  # the will is only for a client that vanishes
        deadline = time.monotonic() + FLUSH_SECONDS
        while self._count_unsent() and time.monotonic() < deadline:
            time.sleep(0.02)
        self._drops.close(self._count_unsent())
        self._client.disconnect()
        self._client.loop_stop()

    def _queue(self, topic: str, payload: bytes) -> None:
        message = self._client.publish(topic, payload, qos=1)
        if message.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            self._drops.add("is too far behind")
        else:
            message.rc = MQTTErrorCode.MQTT_ERR_SUCCESS  # it is sent once there is a connection
            self._count_unsent()
            self._unsent.append(message)

    def _count_unsent(self) -> int:
        while self._unsent and self._unsent[0].is_published():
            self._unsent.popleft()
        return len(self._unsent)

    def _topic(self, source: str, *levels: str) -> str:
        escaped = (
            re.sub(NOT_IN_TOPICS, lambda found: quote(found[0], ""), each) for each in levels
        )
        return "/".join([self._prefix, source, *escaped])

    def _sensor(self, source: str, label: str) -> str:
        """The topic of a class's state. Home Assistant is told of a new one."""
        topic = self._topic(source, "sounds", label)
        if topic not in self._sensors:
            self._sensors.add(topic)
            self._set(topic, "OFF")
            if self._discovery:
                self._announce(source, label, topic)
        return topic

    def _announce(self, source: str, label: str, topic: str) -> None:
        statuses = self._status, self._topic(source, "status")
        configuration = {
            "name": label.replace("_", " "),
            "unique_id": _id(topic),
            "state_topic": topic,
            "device_class": "sound",
            "availability": [{"topic": status} for status in statuses],
            "availability_mode": "all",
            "device": {"identifiers": [_id(self._topic(source))], "name": source},
            "origin": self._origin,
        }
        where = f"{self._discovery}/binary_sensor/{_id(topic)}/config"
        self._set(where, orjson.dumps(configuration).decode())

    def _set(self, topic: str, state: str) -> None:
        with self._lock:
            if self._states.get(topic) != state:
                self._states[topic] = state
                if self._client.is_connected():
                    self._client.publish(topic, state, retain=True)

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._note(f"refused the connection: {reason}")
            return
        self._trouble = ""
        with self._lock:
            for topic, state in self._states.items():
                client.publish(topic, state, retain=True)
        client.subscribe([(self._topic(source, "sounds") + "/+", 0) for source in self._sources])

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        """A run that was killed may have left on a class that this one has not heard yet."""
        with self._lock:
            if message.retain and message.payload == b"ON" and message.topic not in self._states:
                self._set(message.topic, "OFF")

    def _note(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            self._warn(f"The MQTT broker {trouble}. Trying again.")


def _id(topic: str) -> str:
    """Home Assistant allows few characters in one."""
    return f"earmark_{hashlib.sha256(topic.encode()).hexdigest()[:16]}"
