"""Real PostgreSQL, S3, RTSP and MQTT servers, started on loopback for the tests that need them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from benchmarks.camera import mediamtx_arguments
from benchmarks.server import eventually

S3_KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}


def program(name):
    """Its path. Where it is absent the test skips, except in CI, which must run everything."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(
        name, path=os.pathsep.join(map(str, [os.environ["PATH"], *debian, "/usr/sbin"]))
    )
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def succeeds(attempt, error):
    with suppress(error):
        return attempt()


def kill_tree(process):
    """As a power cut would: no process gets to tidy up."""
    if process.poll() is not None:
        return
    process.send_signal(signal.SIGSTOP)  # so that it starts no more children
    children = psutil.Process(process.pid).children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.kill()
    process.wait()


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        kill_tree(process)


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._stack = ExitStack()
        self._user = {"cwd": folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            self._user["user"] = "nobody"
            shutil.chown(folder, "nobody")
        [self.port] = free_ports(1)
        if (folder / "data").exists():
            return
        initdb = [program("initdb"), "-D", "data", "-U", "earmark", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-sync"], check=True, capture_output=True, **self._user)

    def start(self):
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        settings = ["-F", "--timezone=Asia/Tokyo", "--dynamic_shared_memory_type=mmap"]
        self._process = self._stack.enter_context(
            running([*command, *settings], self._folder / "log", **self._user)
        )
        eventually(lambda: succeeds(lambda: self._execute("SELECT 1"), psycopg.OperationalError))

    def kill(self):
        self._stack.close()
        (self._folder / "data" / "postmaster.pid").unlink(missing_ok=True)

    def stop(self):
        with self._stack:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    @contextmanager
    def copy(self):
        """Another server on a copy of this one's files, as from a disk's snapshot."""
        with tempfile.TemporaryDirectory() as folder:
            self.stop()
            subprocess.run(["cp", "-a", self._folder / "data", folder], check=True)
            self.start()
            copy = Postgres(Path(folder))
            try:
                copy.start()
                yield copy
            finally:
                copy.stop()

    @contextmanager
    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        yield self._url(name)
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _url(self, database):
        return f"postgresql://earmark@127.0.0.1:{self.port}/{database}"

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            return connection.execute(statement).statusmessage


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to other users
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def pgbouncer(postgres, database_url):
    """The same database's URL, in transaction mode, with one connection for all to share."""
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=earmark\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        with running([program("pgbouncer"), "pgbouncer.ini"], folder / "log", cwd=folder, **user):
            url = database_url.replace(f":{postgres.port}/", f":{port}/")
            eventually(
                lambda: succeeds(
                    lambda: psycopg.connect(url).close() or True, psycopg.OperationalError
                )
            )
            yield url


@contextmanager
def _listening(command, folder, port):
    def connects():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(command, folder / f"{port}.log", cwd=folder):
        eventually(connects)
        yield


def mediamtx(folder, port):
    return _listening([program("mediamtx"), *mediamtx_arguments(folder, port)], folder, port)


def mosquitto(folder, port):
    """It keeps nothing, so a restart loses the retained messages."""
    (folder / "mosquitto.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    return _listening([program("mosquitto"), "-c", "mosquitto.conf"], folder, port)


class SeaweedFS:
    """Set up as in the compose file: keys from the environment, buckets on first use."""

    def __init__(self, folder):
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.{kind}" for part in parts for kind in ("port", "port.grpc")]
        self._folder, self._ports = folder, dict(zip(names, free_ports(len(names)), strict=True))
        self._stack = ExitStack()
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"

    def start(self):
        command = [
            *(program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
            *("-master.telemetry=false", "-volume.minFreeSpace=0"),
            "-master.peers=none",  # or it first waits out an election
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]
        log = self._folder / "log"
        self._stack.enter_context(running(command, log, cwd=self._folder, env=S3_KEYS))
        status = partial(httpx.get, f"{self.endpoint}/status", trust_env=False)
        eventually(lambda: succeeds(lambda: status().is_success, httpx.HTTPError))

    def kill(self):
        self._stack.close()
        for port in self._ports.values():
            for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left.unlink()


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    server = SeaweedFS(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
def s3_endpoint(seaweedfs):
    return seaweedfs.endpoint


@pytest.fixture
def s3_url(s3_endpoint, monkeypatch):
    """An empty prefix. The environment, which child processes inherit, leads to its server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        **S3_KEYS,
        "AWS_ENDPOINT_URL": s3_endpoint,
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    return f"s3://earmark/{uuid.uuid4().hex}"
