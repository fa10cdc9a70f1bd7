"""Which builds of PyTorch `make` installs, tried on a small project with empty wheels."""

import os
import re
import shutil
import subprocess
import sys
import threading
import venv
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pip
import pytest

from tests.support.services import free_ports, program

ROOT = Path(__file__).parents[1]
PAIR = dict(re.findall(r"^(torch|torchaudio)==(.+)", (ROOT / "constraints.txt").read_text(), re.M))
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import glob, shutil
def build_editable(folder, *args, **options):
    [wheel] = glob.glob("*.whl")
    shutil.copy(wheel, folder)
    return wheel
"""


def write_wheel(folder, name, version, requires=()):
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        "METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", text)


@contextmanager
def serving(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def make(tmp_path):
    """Runs the real Makefile and constraints, and returns the versions of PyTorch installed."""
    project = tmp_path / "project"
    write_wheel(project, "project", "1", requires=PAIR)
    (project / "pyproject.toml").write_text(PYPROJECT)
    (project / "backend.py").write_text(BACKEND)
    for name in ("Makefile", "constraints.txt"):
        shutil.copy(ROOT / name, project)
    venv.create(project / ".venv", symlinks=True)
    site = next(project.glob(".venv/lib/*/site-packages"))
    (site / "pip").symlink_to(pip.__path__[0])  # much quicker than installing it
    for name, version in PAIR.items():
        write_wheel(tmp_path / "default" / name, name, version)

    with serving(tmp_path) as url:
        environment = {
            "PATH": os.environ["PATH"],
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/default",
            "PIP_NO_BUILD_ISOLATION": "false",  # which pip reads as "no isolation"
            "PIP_NO_CACHE_DIR": "true",
        }

        def run(*targets, index=f"{url}/cpu"):
            command = [program("make"), *targets, f"CPU_TORCH_INDEX={index}"]
            subprocess.run(command, cwd=project, env=environment, check=True)
            return dict(path.stem.split("-") for path in site.glob("torch*.dist-info"))

        yield run


def test_the_cpu_builds_are_installed_and_the_tests_keep_them(make, tmp_path):
    cpu_pair = {name: f"{version}+cpu" for name, version in PAIR.items()}
    for name, version in cpu_pair.items():
        write_wheel(tmp_path / "cpu" / name, name, version)
    assert make("install", ".venv/.installed-dev") == cpu_pair


def test_half_of_the_pair_is_not_taken(make, tmp_path):
    write_wheel(tmp_path / "cpu" / "torch", "torch", f"{PAIR['torch']}+cpu")
    assert make("install") == PAIR


def test_the_default_builds_stand_in_for_an_index_that_cannot_be_reached(make):
    [closed] = free_ports(1)
    assert make("install", index=f"http://127.0.0.1:{closed}") == PAIR


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has CPU builds of their own")
@pytest.mark.parametrize("driver", ["", "/proc/driver/nvidia"])
def test_only_a_machine_with_no_driver_asks_for_the_cpu_builds(driver):
    command = [program("make"), "--dry-run", "--always-make", "install", f"NVIDIA_DRIVER={driver}"]
    plan = subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, text=True)
    assert ("/whl/cpu torch torchaudio" in plan) == (not driver)
