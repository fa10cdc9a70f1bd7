import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import soundfile

from benchmarks.bundles import noise
from earmark.registry.s3 import open_bucket
from tests.support.ray_cluster import ENVIRONMENT
from tests.support.server import EARMARK

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="the ray extra is not installed")

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
# Ray's own monitor then finds every node short of memory.
NO_MEMORY = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "50"}
NO_ROOM = """
import errno, sys
from contextlib import ExitStack
from pathlib import Path
from earmark.batch.cluster import cluster_workers
from earmark.batch.run import Run
from earmark.batch.sources import find
from earmark.loading import find_model
from earmark.settings import Settings

def task(model, source, warnings):
    yield b"half a result"
    raise OSError(errno.ENOSPC, "No space") if source.path.stem == "00" else MemoryError

found = find([Path(sys.argv[2], name) for name in ("00.flac", "01.flac")], ExitStack())
with cluster_workers(task, find_model(None, Settings()), found.sources, sys.argv[1], 1) as workers:
    outcomes = list(Run(found, workers, None).outcomes(lambda: None))
print(*(outcome.failure.reason for outcome in outcomes), sep="\\n")
"""


@pytest.fixture
def cluster(monkeypatch, request):
    with ExitStack() as stack:
        # Ray's sockets need a shorter path than pytest's.
        short = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        for name, value in {
            **ENVIRONMENT,
            "RAY_TMPDIR": short,
            **getattr(request, "param", {}),
        }.items():
            monkeypatch.setenv(name, value)
        command = [sys.executable, Path(__file__).parents[1] / "support" / "ray_cluster.py"]
        nodes = stack.enter_context(subprocess.Popen(command, **PIPES))
        nodes.address = nodes.stdout.readline().strip()
        assert nodes.address.startswith("127.0.0.1:")
        started = psutil.Process(nodes.pid).children(recursive=True)
        yield nodes
        for process in [*started, psutil.Process(nodes.pid)]:
            with suppress(psutil.NoSuchProcess):
                for each in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()


def test_a_cluster_gives_the_same_results_and_survives_a_lost_node(cluster, s3_url, tmp_path):
    for index in range(12):
        soundfile.write(tmp_path / f"{index:02}.flac", noise(16_000 * 40, index), 16_000)
    (tmp_path / "05.flac").write_text("not audio")
    (tmp_path / "11.flac").rename(tmp_path / "20260501_053000.flac")
    command = [EARMARK, "classify", os.fspath(tmp_path), "--json", "--threshold=0.2", "--top-k=1"]
    local = subprocess.run(command, capture_output=True, text=True)

    print("lose a node", file=cluster.stdin, flush=True)
    # Its own home, so that it cannot resume from the local run.
    home = {**os.environ, "EARMARK_HOME": os.fspath(tmp_path / ".home")}
    spread = subprocess.run(
        [*command, "--ray", cluster.address], capture_output=True, text=True, env=home
    )
    assert len(local.stdout.splitlines()) == 11
    assert '"start_time":"2026-05-01T05:30:00' in local.stdout
    assert (spread.returncode, spread.stdout) == (1, local.stdout), spread.stderr
    assert local.stderr in spread.stderr
    assert cluster.stdout.readline() == "lost\n"

    # The nodes were started without the bucket's keys.
    open_bucket(s3_url, 60).put("a.flac", tmp_path / "00.flac")
    command[2] = s3_url
    fetched = subprocess.check_output([*command, "--ray", cluster.address], text=True)
    first = local.stdout.splitlines(keepends=True)[0]
    assert fetched == first.replace(str(tmp_path / "00.flac"), f"{s3_url}/a.flac")

    failed = subprocess.run([sys.executable, "-c", NO_ROOM, cluster.address, tmp_path], **PIPES)
    disk, memory = failed.stdout.splitlines()
    assert "A node ran out of disk space" in disk
    assert "A node ran out of memory" in memory


@pytest.mark.parametrize("cluster", [NO_MEMORY], indirect=True)
def test_a_task_that_ray_kills_for_memory_says_so(cluster, tmp_path):
    soundfile.write(tmp_path / "a.flac", noise(16_000 * 600), 16_000)
    command = [EARMARK, "classify", tmp_path / "a.flac", "--ray", cluster.address]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a.flac: Ray failed on this file 4 times" in result.stderr
    assert "A node ran out of memory" in result.stderr


def test_a_mistyped_address_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(100), 16_000)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = [EARMARK, "classify", tmp_path, "--ray", "{}:{}".format(*closed.getsockname())]
        result = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | ENVIRONMENT
        )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: No Ray cluster can be joined at 127.0.0.1:")
