"""What `earmark listen` costs with the starter: many RTSP cameras, and hours of audio on stdin.

The cameras are one AAC stream, read many times through mediamtx on the same cores. They are in
step, so all their frames fall due at once. An onset's delay runs from its `start_time`.
"""

import argparse
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from benchmarks.camera import camera, mediamtx_arguments
from benchmarks.server import EARMARK, eventually
from earmark.arrays import Floats
from earmark.audio.decode import Recording
from earmark.audio.resample import Resampler

RATE, PERIOD_SECONDS = 16_000, 10
Reports = list[dict[str, Any]]


def scene(clip: Path) -> Floats:
    """Faint noise, with the clip's first three seconds in the middle."""
    resampler = Resampler(RATE)
    with clip.open("rb") as file, Recording(file) as recording:
        sound = np.concatenate([resampler.push(*block) for block in recording])[: 3 * RATE]
    samples = np.random.default_rng(0).normal(0, 0.001, PERIOD_SECONDS * RATE).astype(np.float32)
    samples[4 * RATE :][: len(sound)] += sound
    return samples.clip(-1, 1)


@contextmanager
def listening(folder: Path, *arguments: object) -> Iterator[tuple[psutil.Popen, Reports]]:
    reports: Reports = []
    command = [EARMARK, "listen", "--json", *map(str, arguments)]
    environment = os.environ | {"EARMARK_HOME": str(folder), "EARMARK_DEFAULT_MODEL": "starter"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def collect() -> None:
        for line in process.stdout:
            reports.append(json.loads(line) | {"received": time.time()})

    with psutil.Popen(command, env=environment, **pipes) as process:
        (thread := threading.Thread(target=collect)).start()
        try:
            yield process, reports
        finally:
            process.terminate()
            thread.join()


def cameras(folder: Path, samples: Floats, count: int, seconds: float) -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["mediamtx", *mediamtx_arguments(folder, port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder) as server:
        try:
            with (
                camera(port, samples, RATE) as url,
                listening(folder, *[url] * count) as (process, reports),
            ):
                eventually(lambda: sum(r.get("status") == "listening" for r in reports) >= count)
                first, busy = len(reports), sum(process.cpu_times()[:2])
                time.sleep(seconds)
                cores = (sum(process.cpu_times()[:2]) - busy) / seconds
                megabytes, measured = process.memory_info().rss / 1e6, reports[first:]
        finally:
            server.terminate()
    delays = [
        report["received"] - datetime.fromisoformat(report["start_time"]).timestamp()
        for report in measured
        if report["type"] == "onset"
    ]
    troubles = sum(report["type"] in ("skipped", "status") for report in measured)
    median, longest = np.percentile(delays or [np.nan], [50, 100])
    print("| Cameras | Cores | Memory | Onsets | Median delay | Longest | Skipped or lost |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    print(
        f"| {count} | {cores:.2f} | {megabytes:.0f} MB | {len(delays)} | {median:.2f} s "
        f"| {longest:.2f} s | {troubles} |\n"
    )


def long_feed(folder: Path, samples: Floats, hours: float) -> None:
    data, periods = np.int16(samples * 32767).tobytes(), round(hours * 3600 / PERIOD_SECONDS)
    marks = {round(periods * share) for share in (1 / 24, 1 / 4, 1 / 2, 1)}
    saving = "--save", folder / "saved", "--save-limit", "20MB"
    print("| Hours of audio | Events | Memory | Seconds taken |\n|--:|--:|--:|--:|")
    with listening(folder, "-", "--sample-rate", RATE, *saving) as (process, reports):
        began = time.monotonic()
        for period in range(1, periods + 1):
            process.stdin.write(data)
            process.stdin.flush()
            if period in marks:
                events = sum(report["type"] == "event" for report in reports)
                print(
                    f"| {period * PERIOD_SECONDS / 3600:.2g} | {events:,} "
                    f"| {process.memory_info().rss / 1e6:.0f} MB | {time.monotonic() - began:.0f} |"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="a sound that the starter knows, such as a bark")
    parser.add_argument("--cameras", type=int, default=50, help="0 leaves them out")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--hours", type=float, default=6, help="on stdin; 0 leaves them out")
    options = parser.parse_args()
    samples = scene(options.clip)
    with TemporaryDirectory() as folder:
        if options.cameras:
            cameras(Path(folder), samples, options.cameras, options.seconds)
        if options.hours:
            long_feed(Path(folder), samples, options.hours)


if __name__ == "__main__":
    main()
