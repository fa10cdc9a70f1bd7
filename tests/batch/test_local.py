import csv
import io
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson
import psutil
import pytest
import soundfile
from typer.testing import CliRunner

from benchmarks.bundles import noise
from earmark.batch import local
from earmark.batch.documents import write
from earmark.classifier import Model
from earmark.cli.classify.terminal import Drawn
from earmark.cli.main import cli
from earmark.formats import spools
from earmark.inference.options import Options
from earmark.model.archive import pack
from tests.support.registries import open_registry, tiny_bundle
from tests.support.server import EARMARK, eventually

LABELS = ("[red]cat\x1b[2J", "=dog")
NAMES = ["in/a.wav", "in/b.flac", "in/night/a.wav"]
DATED = "20260501_053000.wav"


def record(name, seconds=2, seed=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, noise(round(8000 * seconds), seed), 8000)


def publish(seed=0):
    with open_registry() as registry:
        version = registry.publish("pets", tiny_bundle(LABELS, seed))
        if version.version > 1:
            registry.promote("pets", version.version)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_HOME", str(folder := tmp_path_factory.mktemp("home")))
        publish()
    return folder


@pytest.fixture(autouse=True)
def archive(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_HOME", str(shutil.copytree(home, tmp_path / "home")))
    monkeypatch.setenv("EARMARK_DEFAULT_MODEL", "pets")
    for seed, name in enumerate(NAMES):
        record(name, seed=seed)
    for name in ("notes.txt", "README.md", "._a.wav"):
        Path("in", name).write_text("no recording")


@pytest.fixture
def worked_on(monkeypatch):
    """The recordings that were really classified."""
    names, real = [], Model.updates

    def updates(model, file, **keywords):
        names.append(os.path.relpath(file.name))
        return real(model, file, **keywords)

    monkeypatch.setattr(Model, "updates", updates)
    return names


def classify(*arguments, status=0, **keywords):
    result = CliRunner().invoke(cli, ["classify", *arguments], catch_exceptions=False, **keywords)
    assert result.exit_code == status, result.stderr
    return result


def responses(*arguments, **keywords):
    lines = classify(*arguments, "--format", "json", **keywords).stdout_bytes.splitlines()
    return [orjson.loads(line) for line in lines]


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if ".earmark" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def test_a_folder_gives_what_each_file_gives_once_and_in_order():
    Path("in/night/loop").symlink_to("..")
    Path("in/same").symlink_to("night")
    Path("link").symlink_to("in")
    together = responses("in", "in/night/../b.flac", "in/a.wav", "link/a.wav", "link", "in/night")
    assert [response["file"] for response in together] == NAMES
    assert together == [responses(name)[0] for name in NAMES]
    assert not any(Path("home/unfinished").iterdir())


def test_every_option_reaches_the_pipeline():
    help_text = classify("--help").stdout
    for name in Options.model_fields.keys() - {"waveform", "onsets"}:
        assert f"--{name.replace('_', '-')} " in help_text
    options = "--no-frames --top-k 1 --threshold 0 --label =DOG --start-time 2026-05-01T05:30Z"
    (response,) = responses("in/a.wav", *options.split())
    assert ("frames" in response, len(response["probabilities"])) == (False, 1)
    assert [(event["label"], event["end_time"]) for event in response["events"]] == [
        ("=dog", "2026-05-01T05:30:02.000+00:00")
    ]


def test_exclude_is_the_opposite_of_label():
    arguments = NAMES[0], "--threshold", "0"
    (kept,) = responses(*arguments, "--exclude", "=DOG")
    assert {event["label"] for event in kept["events"]} == {LABELS[0]}
    assert responses(*arguments, "--exclude", "=dog", "--exclude", LABELS[0])[0]["events"] == []


def test_a_name_gives_the_start_time_and_an_option_its_zone():
    record(DATED)
    (response,) = responses(DATED, "--timezone", "Europe/Oslo")
    assert response["audio"]["start_time"] == "2026-05-01T05:30:00.000+02:00"
    assert response["audio"]["end_time"] == "2026-05-01T05:30:02.000+02:00"


def test_stdin_and_names_that_are_not_utf8():
    (expected,) = responses("in/a.wav")
    assert responses("-", input=Path("in/a.wav").read_bytes()) == [{**expected, "file": "-"}]
    shutil.copy("in/a.wav", os.fsdecode(b"in/caf\xe9.wav"))
    assert {**expected, "file": r"in/caf\xe9.wav"} in responses("in")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_signal_leaves_piped_audio_behind(how, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    command = [EARMARK, "classify", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, bufsize=0) as process:
        process.stdin.write(bytes(1 << 20))  # more than a pipe holds, so the copy has begun
        process.send_signal(how)
    assert list(temporary.iterdir()) == []


def test_a_pipe_beside_files_is_read_once(monkeypatch):
    monkeypatch.setattr(local, "PROCESS_BYTES", 0)
    record("in/c.wav")
    piped, first, *rest = responses("-", "in", "-", "--jobs=2", input=Path(NAMES[0]).read_bytes())
    assert (piped, len(rest)) == ({**first, "file": "-"}, 3)


def test_a_bundle_on_disk_is_a_model_too():
    Path("pets.zip").write_bytes(pack(tiny_bundle(LABELS, 0)))
    (response,) = responses(NAMES[0], "--model", "pets.zip")
    assert response == {**responses(NAMES[0])[0], "model": {"name": "pets", "version": 0}}


def test_results_are_printed_where_they_cannot_be_kept():
    expected = classify("in").stdout
    Path("home/unfinished").rmdir()
    Path("home/unfinished").touch()
    assert classify("in").stdout == expected


def test_a_home_that_cannot_be_made_still_has_the_starter(monkeypatch):
    monkeypatch.setenv("EARMARK_HOME", "in/a.wav/home")
    models = [response["model"] for response in responses("in", "--model", "starter")]
    assert models == [{"name": "starter", "version": 1}] * 3


@pytest.mark.parametrize("room_bytes", [0, 50_000])
def test_a_disk_that_is_full_or_fills_up_loses_no_result(room_bytes):
    for index in range(30):
        os.link(NAMES[0], f"in/{index}.wav")
    arguments = "in", "--json"
    result = subprocess.run(
        [EARMARK, "classify", *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes)),
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == classify(*arguments).stdout


def test_ndjson_names_the_file_on_every_line():
    lines = [orjson.loads(line) for line in classify("in", "--format=ndjson").stdout.splitlines()]
    assert [line["file"] for line in lines if line["type"] == "summary"] == NAMES
    assert {line["file"] for line in lines} == set(NAMES)


def test_recordings_share_one_table():
    Path("in/a.wav").rename("=a.wav")
    arguments = "=a.wav", "in", "--threshold", "0", "--label", "=dog", "--format"
    rows = list(csv.DictReader(io.StringIO(classify(*arguments, "csv").stdout)))
    assert [row["file"] for row in rows] == ["'=a.wav", *NAMES[1:]]
    times = [(float(row["start"]), float(row["end"])) for row in rows]
    rows = list(csv.DictReader(io.StringIO(classify(*arguments, "raven").stdout), delimiter="\t"))
    columns = "Selection", "Begin Time (s)", "End Time (s)", "File Offset (s)"
    assert [[float(row[name]) for name in columns] for row in rows] == [
        pytest.approx([index + 1, 2 * index + start, 2 * index + end, start])
        for index, (start, end) in enumerate(times)
    ]
    assert Path(rows[2]["Begin Path"]) == Path(NAMES[2]).absolute()


def test_a_pipe_gets_plain_text():
    soundfile.write("in/quiet.wav", np.zeros(100), 8000)
    assert classify("in").stdout.splitlines()[3] == "in/quiet.wav\t(silent)\t-\t-"
    text = classify("in/a.wav").stdout
    assert text.isascii()
    assert "\x1b" not in text
    assert "\tclass\t[red]cat\\x1b[2J\t0." in text


def test_the_views_show_unknown_sound_and_an_events_snr():
    arguments = NAMES[0], "--model", "starter", "--threshold", "0"
    (response,) = responses(*arguments)
    unknown, event = response["unknown"], response["events"][0]
    rows = [line.split("\t") for line in classify(*arguments).stdout.splitlines()]
    assert rows[0][3:] == [f"{unknown:.3f}"]
    assert next(row for row in rows if row[1] == "event")[6:] == [f"{event['snr_db']:.1f}"]

    groups = (group for group in [("event", [event]), ("summary", [response])])
    drawn = b"".join(write(groups, Drawn(Options(), io.StringIO(), brief=False))).decode()
    assert re.search(rf"^  \(unknown\) .* {unknown:.1%}$", drawn, re.MULTILINE)
    assert f"SNR {event['snr_db']:.0f} dB" in drawn


@pytest.mark.parametrize(("path", "marks"), [("in/a.wav", ["█", "0:02.00"]), ("in", NAMES)])
def test_a_terminal_gets_bars_and_a_timeline(path, marks):
    ours, theirs = pty.openpty()
    environment, shown = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}, b""
    command = [EARMARK, "classify", path]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert all(mark in shown.decode() for mark in [*marks, "Classifying"])
    assert b"\x1b[2J" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --overlap 1", "--overlap: Input should be less than or equal to 0.9"),
        ("in --threshold high", "--threshold: 'high' is not a number"),
        ("in --label cow", "no class 'cow'"),
        ("in --exclude cow", "no class 'cow'"),
        ("in --timezone Mars/Olympus", "--timezone: "),
        ("in --model birds", "No model is named 'birds'"),
        ("in --format audacity", "Add --output"),
        ("in --start-time 2026-05-01T05:30Z", "one recording's, but there are 3"),
        ("in --format table --output out", "--output takes"),
        ("in --format csv --output events.CSV", "'events.CSV' is named like a file"),
        ("absent.wav", "absent.wav: No such file"),
        ("in/notes.txt", "in/notes.txt: The file is text"),
        ("home/unfinished", "holds no recordings"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    Path("home/unfinished").mkdir()
    result = classify(*arguments.split(), status=1)
    assert (result.stdout, result.stderr.count(message)) == ("", 1)


def test_bad_files_are_listed_and_only_they_are_tried_again(worked_on):
    Path("in/a2.wav").write_text("not audio")
    Path("in/a3.wav").symlink_to("gone.wav")
    Path("in/b.flac").write_bytes(Path("in/a.wav").read_bytes()[:20_000])
    first = classify("in", "--json", status=1)
    assert [orjson.loads(line)["file"] for line in first.stdout.splitlines()] == NAMES
    worked_on.clear()
    second = classify("in", "--json", status=1)
    assert (second.stdout, worked_on) == (first.stdout, ["in/a2.wav"])
    for line in ("Error: in/a2.wav: ", "Error: in/a3.wav: ", "Warning: in/b.flac: "):
        assert line in first.stderr
        assert line in second.stderr


@pytest.mark.parametrize(
    ("format", "suffix"),
    [("json", ".json"), ("raven", ".Table.1.selections.txt"), ("audacity", ".labels.txt")],
)
def test_results_lie_as_the_recordings_do(format, suffix):
    assert classify("in", "--format", format, "--output", "out").stdout == ""
    assert set(files("out")) == {name[3:] + suffix for name in NAMES}
    alone = classify(str(Path(NAMES[2]).absolute()), "--format", format).stdout_bytes
    assert files("out")[f"night/a.wav{suffix}"] == alone


@pytest.mark.parametrize("where", [["--output", "in"], ["--json"]])
def test_no_result_outlives_what_it_was_made_from(where, worked_on):
    Path("in/bad.wav").touch()

    def redone(*options):
        worked_on.clear()
        classify("in", *where, *options, status=1)
        return sorted(set(worked_on) - {"in/bad.wav"})

    assert [redone(), redone()] == [NAMES, []]
    before = Path("in/a.wav").stat()
    record("in/a.wav", seed=9)
    os.utime("in/a.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == ["in/a.wav"]
    publish(seed=1)
    assert redone() == NAMES
    assert redone("--overlap", "0.1") == NAMES


def test_a_printed_result_of_many_chunks_is_printed_again_whole(monkeypatch, worked_on):
    expected = classify("in", "--json").stdout
    monkeypatch.setattr(spools, "CHUNK_BYTES", 100)
    Path("in/bad.wav").touch()
    assert classify("in", "--json", status=1).stdout == expected
    worked_on.clear()
    assert (classify("in", "--json", status=1).stdout, worked_on) == (expected, ["in/bad.wav"])


def test_a_recording_that_now_fails_loses_its_result():
    classify("in", "--output", "out")
    Path("in/a.wav").write_text("not audio")
    classify("in", "--output", "out", status=1)
    assert set(files("out")) == {"b.flac.json", "night/a.wav.json"}


def test_users_files_are_never_replaced():
    Path("out").mkdir()
    Path("out/a.wav.json").write_text("mine")
    assert "not written by Earmark" in classify("in", "--output", "out", status=1).stderr
    Path("out/b.flac.json").write_text("corrected")
    assert "b.flac" not in classify("in", "--output", "out", status=1).stderr
    assert "was edited" in classify("in", "--output", "out", "--top-k", "1", status=1).stderr
    assert [files("out")[name] for name in ("a.wav.json", "b.flac.json")] == [b"mine", b"corrected"]


def test_another_recording_of_the_same_name_replaces_nothing():
    classify("in", "--output", "out")
    before = files("out")
    assert "another recording" in classify("in/night", "--output", "out", status=1).stderr
    assert files("out") == before


def test_processes_give_what_threads_give(monkeypatch, worked_on):
    for seed in range(100):  # enough for a process to be sent several at once
        record(f"in/{seed}.wav", 0.5, seed)
    for name in ("3", "40", "41", "bad"):
        Path(f"in/{name}.wav").write_text("not audio")
    threads = classify("in", "--json", "--jobs", "1", status=1)
    shutil.rmtree("home/unfinished")
    worked_on.clear()
    monkeypatch.setattr(local, "PROCESS_BYTES", 0)
    processes = classify("in", "--json", "--jobs", "2", status=1)
    assert (processes.stdout, processes.stderr, worked_on) == (threads.stdout, threads.stderr, [])


@pytest.fixture
def long_run():
    """A run in worker processes that has written its first result, and those workers."""
    record("many/000.wav", seconds=30)
    for index in range(1, 130):
        os.link("many/000.wav", f"many/{index:03}.wav")
    arguments = ["many", "--output", "out", "--jobs", "2", "--overlap", "0.9"]
    command = [EARMARK, "classify", *arguments]
    # A shell starts background jobs with SIGINT ignored, and a child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: any(Path("out").glob("*.json")))
        process.send_signal(signal.SIGSTOP)
        children = psutil.Process(process.pid).children()
        workers = [each for each in children if "resource_tracker" not in str(each.cmdline())]
        yield process, workers, arguments
        process.kill()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_leaves_no_worker_and_resumes(long_run, how):
    process, workers, arguments = long_run
    assert "another run" in classify(*arguments, status=1).stderr
    process.send_signal(how)
    process.send_signal(signal.SIGCONT)
    assert "Traceback" not in process.communicate()[1]  # the workers hold this pipe too
    assert len(workers) == 2
    kept = files("out")
    assert 0 < len(kept) < 130
    assert f"({len(kept)} in an earlier run)" in classify(*arguments, "--jobs", "1").stderr
    frames = [orjson.loads(data)["frames"] for data in files("out").values()]
    assert frames == frames[:1] * 130


def test_a_crashed_worker_costs_one_file(long_run):
    process, workers, _ = long_run
    workers[0].kill()
    process.send_signal(signal.SIGCONT)
    assert "ended with status -9" in process.communicate()[1]
    assert (process.returncode, len(files("out"))) == (1, 129)
