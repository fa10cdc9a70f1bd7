"""Sources on a network, and their clocks."""

import socket
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks.camera import PASSWORD, camera
from earmark.audio.limits import AudioLimits
from earmark.errors import InvalidAudio
from earmark.live import sources
from earmark.live.clock import Clock
from tests.live.audio import RATE, bursts, encoded
from tests.support.server import eventually
from tests.support.services import free_ports, mediamtx


def test_a_camera_is_found_again_after_its_server_is_killed(listen, tmp_path):
    [port] = free_ports(1)
    with camera(port, bursts(4, (1.5, 2), rate=16_000), 16_000) as url:
        with mediamtx(tmp_path, port):
            listening = listen(f"door={url}", url.replace(PASSWORD, f"{PASSWORD}@x"))
            listening.wait_for(type="onset", source="door")
            eventually(lambda: "401 Unauthorized" in str(listening.reports(source="source2")))
        listening.wait_for(source="door", detail="Connection refused.")
        count = len(listening.reports(type="onset"))
        assert len(listening.reports(type="end")) == count

        restarted = datetime.now(UTC)
        with mediamtx(tmp_path, port):
            onset = listening.wait_for(count + 1, type="onset", source="door")
            assert restarted < datetime.fromisoformat(onset["start_time"]) < datetime.now(UTC)
            listening.process.terminate()
            listening.end()
    assert len(listening.reports(type="end")) == len(listening.reports(type="onset"))
    assert PASSWORD not in listening.text


def test_an_icecast_stream_is_heard_and_opened_again_when_it_ends(listen):
    class Icecast(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"ICY 200 OK\r\nContent-Type: audio/mpeg\r\n\r\n")
            self.wfile.write(encoded(bursts(5, (2, 3)), RATE, "mp3", "libmp3lame"))

    with ThreadingHTTPServer(("127.0.0.1", 0), Icecast) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            listening = listen(f"HTTP://127.0.0.1:{server.server_port}/live?key=a=b")
            listening.wait_for(2, type="event", source="source1")
        finally:
            server.shutdown()
    assert listening.reports(status="lost")


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_source_that_never_answers_is_given_up(scheme, monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        [source] = sources.parse_sources([f"{scheme}://127.0.0.1:{mute.getsockname()[1]}/a"])
        with pytest.raises(InvalidAudio, match="It sent nothing"):
            next(source.blocks(AudioLimits()))


@pytest.mark.skipif(not Path("/usr/share/alsa/alsa.conf").exists(), reason="ALSA is not installed")
def test_a_sound_device_is_read():
    [source] = sources.parse_sources(["alsa:null"])
    with closing(source.blocks(AudioLimits())) as blocks:
        samples, rate = next(blocks)
    assert len(samples) >= rate / 10


def errors(arrivals):
    """Each block of 0.1 s has when its end was heard, and its delay. How wrong are the times?"""
    clock, now = Clock(60, UTC, None), time.monotonic()
    for index, (heard, delay) in enumerate(arrivals):
        clock.add(index / 10, (index + 1) / 10, now + heard + delay)
    origin = time.time() - time.monotonic() + now
    return [
        abs(clock.time((index + 0.5) / 10).timestamp() - origin - heard + 0.05)
        for index, (heard, _) in enumerate(arrivals)
    ]


TENTHS = [index / 10 for index in range(1, 3000)]


@pytest.mark.parametrize(
    "arrivals",
    [
        pytest.param([(t, max(0, 20 - t)) for t in TENTHS], id="a backlog at the start"),
        pytest.param([(t, 108 - t if 100 < t < 108 else 0) for t in TENTHS], id="a stall"),
        pytest.param([(t + 7 * (t > 100), 0) for t in TENTHS], id="lost audio"),
        pytest.param([(t, -t % 0.5) for t in TENTHS], id="packets in bunches"),
        pytest.param([(t * 1.0009, 0) for t in TENTHS], id="a slow sound card"),
        pytest.param([(t * 0.9991, 0) for t in TENTHS], id="a fast sound card"),
    ],
)
def test_clock_times_stay_right(arrivals):
    assert max(errors(arrivals)) < 0.11
