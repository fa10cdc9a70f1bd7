"""A real `earmark serve` on a free loopback port, for benchmarks and tests."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

T = TypeVar("T")

EARMARK = Path(sys.executable).with_name("earmark")
ADMIN_KEY = "an-admin-key-for-loopback"
ADMIN = {"Authorization": f"Bearer {ADMIN_KEY}"}


def eventually(attempt: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true value that `attempt` returns."""
    deadline = time.monotonic() + seconds
    while not (outcome := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still {outcome!r} after {seconds} s")
        time.sleep(0.02)
    return outcome


@dataclass
class Server:
    home: Path
    process: psutil.Popen
    port: int
    client: httpx.Client  # with no key
    log_path: Path
    temporary: Path  # its TMPDIR

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def cpu_seconds(self) -> float:
        return float(sum(sum(each.cpu_times()[:2]) for each in self.processes()))

    def megabytes(self) -> float:
        """Resident. The libraries that its processes share count once."""
        sizes = [each.memory_info() for each in self.processes()]
        return float(sum(s.rss - s.shared for s in sizes) + max(s.shared for s in sizes)) / 1e6

    def log(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1]]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        text = self.client.get("/metrics", headers=ADMIN).raise_for_status().text
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def temporary_files(self) -> list[str]:
        """Open ones too, though they have no name."""
        links = []
        for process in self.processes():
            for path in Path(f"/proc/{process.pid}/fd").glob("*"):
                with suppress(OSError):
                    links.append(path.readlink())
        paths = [*links, *self.temporary.iterdir()]
        return [str(path) for path in paths if path.is_relative_to(self.temporary)]


@contextmanager
def serve(
    home: Path, *, workers: int = 0, host: str = "127.0.0.1", ready: bool = True, **settings: object
) -> Iterator[Server]:
    """`settings` are in lower case, without their prefix. None leaves one unset."""
    settings = {"home": home, "admin_key": ADMIN_KEY, **settings}
    with TemporaryDirectory() as folder:
        log_path, temporary = Path(folder, "log"), Path(folder, "tmp")
        temporary.mkdir()
        environment = os.environ | {"TMPDIR": str(temporary)}
        for name, value in settings.items():
            environment[f"EARMARK_{name.upper()}"] = "" if value is None else str(value)
        command = [EARMARK, "serve", "--host", host, "--port", "0", "--workers", str(workers)]
        with log_path.open("ab") as log:
            process = psutil.Popen(command, env=environment, stdout=log, stderr=log)

        def find_port() -> int | None:
            if process.poll() is not None:
                raise RuntimeError(f"The server stopped:\n{log_path.read_text()}")
            sockets = process.net_connections("tcp")
            return next((s.laddr.port for s in sockets if s.laddr and s.status == "LISTEN"), None)

        try:
            port = eventually(find_port)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client:
                try:
                    eventually(lambda: client.get("/readyz").is_success or not ready)
                except (httpx.TransportError, TimeoutError) as error:
                    raise RuntimeError(
                        f"The server is not ready:\n{log_path.read_text()}"
                    ) from error
                yield Server(home, process, port, client, log_path, temporary)
        finally:
            if process.poll() is None:
                process.terminate()
            try:
                process.wait(timeout=30)
            except psutil.TimeoutExpired:
                process.kill()
                process.wait()
                raise
            process.poll()
