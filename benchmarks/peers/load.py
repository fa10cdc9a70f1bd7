"""Sending work to a server, and measuring it. The clients share its cores, so they are in C."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Timing(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float

    @classmethod
    def of_one(cls, seconds: float) -> "Timing":
        return cls(1 / seconds, 1000 * seconds, 1000 * seconds)


def send_clips(url: str, clips: Sequence[Path], clients: int, seconds: int) -> Timing:
    script = Path(__file__).with_name("rotate.lua")
    options = f"--threads 1 --connections {clients} --duration {seconds} --timeout 60".split()
    command = ["wrk", *options, "--script", str(script), url, "--", *map(_multipart, clips)]
    outcome = json.loads(subprocess.check_output(command).splitlines()[-1])
    if errors := outcome.pop("errors"):
        raise RuntimeError(f"{errors} requests to {url} failed")
    send_file(url, clips[0])  # waits behind whatever wrk abandoned
    return Timing(**outcome)


def send_file(url: str, path: Path) -> tuple[Timing, Any]:
    command = ["curl", "-sS", "--fail-with-body", "-H", "Expect:", "-F", f"file=@{path}", url]
    start = time.perf_counter()
    body = subprocess.check_output(command)
    return Timing.of_one(time.perf_counter() - start), json.loads(body)


def _multipart(clip: Path) -> str:
    body = clip.with_name(f"{clip.name}.multipart")
    if not body.exists():
        head = f'Content-Disposition: form-data; name="file"; filename="{clip.name}"'
        body.write_bytes(
            b"--earmark-benchmark\r\n%b\r\n\r\n%b\r\n--earmark-benchmark--\r\n"
            % (head.encode(), clip.read_bytes())
        )
    return str(body)
