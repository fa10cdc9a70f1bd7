import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import soundfile
from typer.testing import CliRunner

from benchmarks.bundles import noise
from earmark.batch import buckets, local
from earmark.batch.sources import find
from earmark.cli.main import cli
from earmark.registry.s3 import open_bucket
from tests.support.server import eventually
from tests.support.services import SeaweedFS, succeeds

NAMES = ["20260501_053000.wav", "night/a b+%20#é.wav", "night.wav"]


def wav(seed=0):
    soundfile.write(file := io.BytesIO(), noise(16_000, seed), 16_000, format="WAV")
    return file.getvalue()


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


@pytest.fixture
def store(s3_url, tmp_path, monkeypatch):
    """The same files lie in the bucket and in the folder `in`."""
    monkeypatch.chdir(tmp_path)
    buckets._store.cache_clear()
    store = open_bucket(s3_url, 60)
    for seed, name in enumerate([*NAMES, "notes.txt", ".hidden/a.wav"]):
        store.put(name, wav(seed))
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(wav(seed))
    open_bucket(f"{s3_url}-more", 60).put("a.wav", wav())
    return store


@pytest.mark.parametrize("process_bytes", [local.PROCESS_BYTES, 0])
def test_a_bucket_gives_the_results_of_a_folder(store, s3_url, monkeypatch, process_bytes):
    expected = run("classify", "in", "--json").stdout.replace('"in/', f'"{s3_url}/')
    monkeypatch.setattr(local, "PROCESS_BYTES", process_bytes)
    result = run("classify", f"{s3_url}/", f"{s3_url}/night.wav", "--json", "--jobs=2")
    assert (result.exit_code, result.stdout) == (0, expected), result.stderr
    assert '"start_time":"2026-05-01T05:30:00' in result.stdout


def test_a_bucket_is_searched_as_a_folder_is(store, s3_url):
    expected = run("search", "in/night.wav", "in", "--json").stdout.replace('"in/', f'"{s3_url}/')
    result = run("search", f"{s3_url}/night.wav", s3_url, "--json")
    assert (result.exit_code, result.stdout) == (0, expected), result.stderr
    assert f"{s3_url}/{NAMES[0]}" in result.stdout


def test_a_run_resumes_and_notices_a_changed_object(store, s3_url):
    assert run("classify", s3_url, "--output=out").exit_code == 0
    assert json.loads(Path(f"out/{NAMES[1]}.json").read_text())["file"] == f"{s3_url}/{NAMES[1]}"
    store.put(NAMES[0], wav(9))
    assert "3 recordings (2 in an earlier run)" in run("classify", s3_url, "--output=out").stderr
    assert run("classify", f"{s3_url}/night.wav", "--output=one").exit_code == 0
    assert Path("one/night.wav.json").exists()


def test_a_listing_goes_past_a_thousand_keys(s3_url):
    store, names = open_bucket(s3_url, 60), [f"{number:04}.wav" for number in range(1003)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: store.put(name, b"x"), names))
    assert [source.path.name for source in find([Path(s3_url)], ExitStack()).sources] == names


def test_mistakes_are_named(store, s3_url, monkeypatch):
    assert f"{s3_url}/nigh: No recording has this key" in run("classify", f"{s3_url}/nigh").stderr
    assert "Name a bucket" in run("classify", "s3://").stderr
    assert "s3://absent: " in run("classify", "s3://absent").stderr
    assert run("classify", f"{s3_url}/../x").stderr.startswith("Error: ")
    assert "but not of both" in run("classify", s3_url, "in", "--output=out").stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    buckets._store.cache_clear()
    result = run("classify", s3_url)
    assert (result.exit_code, "SignatureDoesNotMatch" in result.stderr) == (1, True), result.stderr


def test_a_run_stops_with_its_store_and_resumes_with_it(s3_url, tmp_path, monkeypatch, request):
    (tmp_path / "s3").mkdir()
    server, download = SeaweedFS(tmp_path / "s3"), buckets.download
    request.addfinalizer(server.kill)
    request.addfinalizer(buckets._store.cache_clear)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    buckets._store.cache_clear()
    for name in "abc":
        (store := open_bucket(s3_url, 60)).put(f"{name}.wav", wav())
    command = "classify", s3_url, "--output", tmp_path / "out", "--jobs=1"

    with monkeypatch.context() as patch:
        patch.setattr(
            buckets, "download", lambda path: (path.stem == "b" and server.kill()) or download(path)
        )
        assert "Error: The bucket cannot be read: " in run(*command).stderr
    server.start()
    eventually(lambda: succeeds(lambda: store.get("b.wav").bytes(), Exception))
    assert "Classified 3 recordings (1 in an earlier run)" in run(*command).stderr
