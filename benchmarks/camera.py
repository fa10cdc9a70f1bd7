"""A camera's audio on a real RTSP server on loopback, for benchmarks and tests."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import av
import numpy as np

from earmark.arrays import Floats

PASSWORD = "s3cr3t-pw"
PACKET_SAMPLES = 1024


def mediamtx_arguments(folder: Path, port: int) -> list[str]:
    """For RTSP over TCP alone. Readers must log in."""
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
    ]
    settings = {
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "playback"], False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": users,
        "paths": {"all_others": None},
    }
    (path := folder / "mediamtx.yml").write_text(json.dumps(settings))
    return [str(path)]


@contextmanager
def camera(port: int, samples: Floats, rate: int, codec: str = "aac") -> Iterator[str]:
    """Plays the samples round and round in real time, and reconnects. Gives its viewers' URL."""
    stopped, url = threading.Event(), f"rtsp://127.0.0.1:{port}/camera"

    def publish() -> None:
        with av.open(url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as output:
            stream, began = output.add_stream(codec, rate, layout="mono"), time.monotonic()
            assert isinstance(stream, av.AudioStream)
            for start in count(0, PACKET_SAMPLES):
                if stopped.wait(began + start / rate - time.monotonic()):
                    return
                block = samples.take(np.arange(start, start + PACKET_SAMPLES), mode="wrap")
                frame = av.AudioFrame.from_ndarray(block[None], "fltp", "mono")
                frame.sample_rate, frame.pts = rate, start
                output.mux(stream.encode(frame))

    def keep_publishing() -> None:
        while not stopped.wait(0.1):
            with suppress(av.FFmpegError):
                publish()

    (thread := threading.Thread(target=keep_publishing)).start()
    try:
        yield url.replace("//", f"//viewer:{PASSWORD}@")
    finally:
        stopped.set()
        thread.join()
