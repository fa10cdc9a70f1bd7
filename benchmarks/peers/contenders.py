"""Starting and stopping each server, and watching its memory."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.server import EARMARK, eventually, serve
from earmark.cores import usable_cores

Running = Iterator[tuple[str, psutil.Process]]  # where to post audio, and the server


@dataclass(frozen=True)
class Earmark:
    home: Path
    model: str
    precision: str = "auto"

    def __str__(self) -> str:
        return f"Earmark, {self.precision}"

    @contextmanager
    def run(self) -> Running:
        with serve(
            self.home, default_model=self.model, device="cpu", precision=self.precision
        ) as server:
            yield f"{server.url}/classify", server.process

    def classify(self, folder: Path) -> bytes:
        command = [str(EARMARK), "classify", str(folder), "--model", self.model, "--format", "json"]
        settings = {
            "EARMARK_HOME": str(self.home),
            "EARMARK_DEVICE": "cpu",
            "EARMARK_PRECISION": self.precision,
        }
        return subprocess.check_output(command, env=os.environ | settings)


@dataclass(frozen=True)
class Peer:
    framework: str
    runtime: str
    workers: int
    model: Path

    def __str__(self) -> str:
        return f"{self.framework}, {self.runtime}, {self.workers}"

    @property
    def environment(self) -> dict[str, str]:
        threads = str(usable_cores() // self.workers)
        return os.environ | {
            "PEER_MODEL": str(self.model),
            "PEER_RUNTIME": self.runtime,
            "PEER_WORKERS": str(self.workers),
            "PEER_THREADS": threads,
            "OMP_NUM_THREADS": threads,
            "BENTOML_HOME": str(self.model / "bentoml"),
        }

    @contextmanager
    def run(self) -> Running:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        service = "benchmarks.peers.on_bentoml:Classify"
        arguments = {
            "LitServe": f"benchmarks.peers.on_litserve {port} {self.workers}",
            "BentoML": f"bentoml serve {service} --host 127.0.0.1 --port {port}",
        }[self.framework]
        log_path = self.model / "server.log"
        with log_path.open("wb") as log:
            command = [sys.executable, "-m", *arguments.split()]
            process = psutil.Popen(command, env=self.environment, stdout=log, stderr=log)

        def is_ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{self} stopped:\n{log_path.read_text()}")
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/readyz").is_success
            return False

        try:
            eventually(is_ready, 120)
            wait_until_idle(process)  # every worker has loaded
            yield f"http://127.0.0.1:{port}/classify", process
        finally:
            # Their workers would outlive them.
            for member in family(process):
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)
            process.wait()

    def classify(self, folder: Path) -> bytes:
        command = [
            sys.executable,
            "-m",
            "benchmarks.peers.on_folder",
            str(folder),
            str(self.workers),
        ]
        return subprocess.check_output(command, env=self.environment)


def family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(sum(member.cpu_times()[:2]) for member in family(process)))


def wait_until_idle(process: psutil.Process) -> None:
    def is_idle() -> bool:
        before = cpu_seconds(process)
        time.sleep(0.4)
        return cpu_seconds(process) - before < 0.05

    eventually(is_idle, 120)


class PeakMemory:
    """Resident megabytes of a process and its children. Shared libraries count once."""

    def __init__(self, process: psutil.Process) -> None:
        self.megabytes = 0.0
        self._family = family(process)
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self) -> "PeakMemory":
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._watcher.join()

    def _watch(self) -> None:
        while True:
            sizes = [member.memory_info() for member in self._family if member.is_running()]
            total = sum(size.rss - size.shared for size in sizes) + max(s.shared for s in sizes)
            self.megabytes = max(self.megabytes, total / 1e6)
            if self._ended.wait(0.05):
                return
