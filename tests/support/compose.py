"""Compose without a Docker engine: each container is a process, and each volume a folder.

The commands, environments, health checks and order come from the compose files and the Dockerfile.
Only addresses and paths are changed. A host name resolves only on a network that both share.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.nginx import nginx_command, upstream
from tests.support.server import eventually
from tests.support.services import free_ports, program, running

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def instruction(name):
    """The arguments of the Dockerfile's last such instruction."""
    return re.findall(rf"^{name} (?:--.* CMD )?(.*)", DOCKERFILE, re.MULTILINE)[-1]


def read_services(project, overrides=(), **dotenv):
    """The services as Compose itself reads them, in a folder whose `.env` holds `dotenv`."""
    shutil.copytree(ROOT / "deploy", project / "deploy")
    shutil.copy(ROOT / "docker-compose.yml", project)
    if dotenv:
        (project / ".env").write_text("".join(f"{k}={v}\n" for k, v in dotenv.items()))
    files = ["docker-compose.yml", *(f"deploy/compose.{name}.yml" for name in overrides)]
    command = [program("docker-compose"), *(f"--file={file}" for file in files), "--profile=jobs"]
    output = subprocess.check_output(
        [*command, "config", "--format=json"], cwd=project, env={"PATH": PATH}
    )
    return json.loads(output)["services"]


class Compose(ExitStack):
    def __init__(self, services):
        super().__init__()
        self.services = services
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._folder.chmod(0o755)  # for PostgreSQL's user
        counts = {name: s.get("deploy", {}).get("replicas", 1) for name, s in services.items()}
        self._free_ports = iter(free_ports(sum(counts.values()) + 7))  # SeaweedFS takes 7 more
        self._ports = {n: [next(self._free_ports) for _ in range(counts[n])] for n in services}
        self._started = {}

    @property
    def url(self):
        """Of the one published port."""
        [name] = (name for name, service in self.services.items() if "ports" in service)
        return self.address(name)

    def address(self, name):
        return f"http://127.0.0.1:{self._ports[name][0]}"

    def up(self, *names):
        """As `up --wait`."""
        for name in names or [n for n, s in self.services.items() if "profiles" not in s]:
            if name not in self._started:
                self._start_dependencies(name)
                self._started[name] = [self._start(name, port) for port in self._ports[name]]
                self._wait(name)

    def run(self, name, *arguments):
        """As `run`: the image's entry point, once the service's dependencies are ready."""
        self._start_dependencies(name)
        return self.exec(name, *json.loads(instruction("ENTRYPOINT")), *arguments)

    def exec(self, name, *command, stdin=b""):
        """As `exec`, or as `run --no-deps --entrypoint`. Returns what it printed."""
        done = self._execute(name, self._ports[name][0], command, stdin)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def _start_dependencies(self, name):
        for other, need in self.services[name].get("depends_on", {}).items():
            self.up(other)
            if need["condition"] == "service_completed_successfully":
                assert self._started[other][0].wait() == 0, self._log(other).read_text()
            elif need["condition"] == "service_healthy":
                assert self._health_check(other), f"{other} has no health check to wait for"

    def _health_check(self, name):
        service = self.services[name]
        if "healthcheck" in service:
            return service["healthcheck"].get("test", [])[1:]
        return json.loads(instruction("HEALTHCHECK")) if "build" in service else []

    def _wait(self, name):
        def healthy():
            assert all(p.poll() is None for p in self._started[name]), self._log(name).read_text()
            return all(self._execute(name, p, check).returncode == 0 for p in self._ports[name])

        if check := self._health_check(name):
            eventually(healthy, 120)

    def _execute(self, name, port, command, stdin=b""):
        first, *rest = (self._localise(name, port, word) for word in command)
        command = [shutil.which(first, path=PATH) or program(first), *rest]
        return subprocess.run(command, input=stdin, capture_output=True, **self._place(name, port))

    def _start(self, name, port):
        service, place = self.services[name], self._place(name, port)
        image = re.match(r"(?:\w+/)?(\w+)", service.get("image", "earmark"))[1]
        words = service.get("command") or []
        arguments = [self._localise(name, port, word) for word in words]
        command = getattr(self, f"_{image}")(name, port, arguments, place)
        return self.enter_context(running(command, self._log(name), **place))

    # What each image does with its arguments.

    def _earmark(self, name, port, arguments, place):
        listening = ["--port", port] if arguments[0] == "serve" else []
        return [*json.loads(instruction("ENTRYPOINT")), *arguments, *listening]

    def _postgres(self, name, port, arguments, place):
        data = self._mounts(name, port)["/var/lib/postgresql/data"]
        user, password = (place["env"][f"POSTGRES_{each}"] for each in ("USER", "PASSWORD"))
        (place["cwd"] / "password").write_text(password)
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            place["user"] = "nobody"
            shutil.chown(data, "nobody")
        initdb = [program("initdb"), "-D", data, "-U", user, "--pwfile=password", "-E", "UTF8"]
        subprocess.run([*initdb, "-A", "scram-sha-256", "--no-sync"], check=True, **place)
        postgres = [program("postgres"), "-D", data, "-F", "--dynamic_shared_memory_type=mmap"]
        single = [postgres[0], "--single", *postgres[1:], "postgres"]
        subprocess.run(single, input=f"CREATE DATABASE {user}\n".encode(), check=True, **place)
        return [*postgres, "-h", "127.0.0.1", "-p", port, "-k", "", *arguments]

    def _seaweedfs(self, name, port, arguments, place):
        ports = {"s3.port": port, "s3.port.grpc": next(self._free_ports)}
        for part in ("master", "volume", "filer"):
            ports |= {f"{part}.{kind}": next(self._free_ports) for kind in ("port", "port.grpc")}
        self.callback(remove_seaweedfs_sockets, ports.values())
        data = [f"-dir={self._mounts(name, port)['/data']}", "-volume.minFreeSpace=0"]
        return [program("weed"), *arguments, *data, *(f"-{k}={v}" for k, v in ports.items())]

    def _nginx(self, name, port, arguments, place):
        site = ""
        for file in self._mounts(name, port)["/etc/nginx/conf.d"].glob("*.conf"):
            if file.name == "upstream.conf":
                site += upstream(self._ports[re.search(r"server (\w+):8000", file.read_text())[1]])
            else:
                text = re.sub(r"listen (\d+)", r"listen 127.0.0.1:\1", file.read_text())
                site += self._localise(name, port, text)
        return nginx_command(place["cwd"], site)

    # From a container's view of the world to this machine's.

    def _log(self, name):
        return self._folder / f"{name}.log"

    def _mounts(self, name, port):
        mounts = {instruction("WORKDIR"): self._folder / f"{name}-{port}"}
        for volume in self.services[name].get("volumes", []):
            mounts[volume["target"]] = self._folder / volume["source"]
        for folder in mounts.values():
            folder.mkdir(exist_ok=True)
        return mounts

    def _place(self, name, port):
        variables = self.services[name].get("environment", {})
        environment = {k: self._localise(name, port, v) for k, v in variables.items()}
        if "POSTGRES_USER" in variables:  # in its container, its clients need neither
            environment |= {"PGPORT": str(port), "PGHOST": "127.0.0.1"}
            environment["PGPASSWORD"] = variables["POSTGRES_PASSWORD"]
        home = self._mounts(name, port)[instruction("WORKDIR")]
        return {"cwd": home, "env": {"PATH": PATH, "HOME": str(home), **environment}}

    def _localise(self, name, port, text):
        def host(match):
            other = match[1]
            if other not in self.services:
                return match[0]
            networks = (self.services[each]["networks"].keys() for each in (name, other))
            assert next(networks) & next(networks), f"{name} cannot reach {other}"
            return f"127.0.0.1:{self._ports[other][0]}"

        text = text.replace("0.0.0.0", "127.0.0.1")
        text = re.sub(r"(127\.0\.0\.1(?::|', ))(8000|8333)\b", rf"\g<1>{port}", text)
        text = re.sub(r"(?:(?<=@)|(?<=http://))(\w+)(?::\d+)?", host, text)
        for target, folder in self._mounts(name, port).items():
            if Path(text).is_relative_to(target):
                return str(folder / Path(text).relative_to(target))
        return text


def remove_seaweedfs_sockets(ports):
    for port in ports:
        for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            left.unlink()
