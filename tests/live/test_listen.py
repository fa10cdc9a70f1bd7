"""The command, fed through stdin."""

import subprocess
from datetime import datetime
from pathlib import Path

import httpx
import pytest
import soundfile
from typer.testing import CliRunner

import earmark
from earmark.batch.detections import read_detections
from earmark.cli.main import cli
from tests.live.audio import LABEL, RATE, bursts, encoded, loudness_bundle, pcm
from tests.support.registries import open_registry
from tests.support.server import EARMARK, eventually, serve
from tests.support.services import running, succeeds

RAW = "-", "--sample-rate", RATE


@pytest.mark.parametrize(
    ("format", "codec", "rate"),
    [
        ("wav", "pcm_s16le", 8000),
        ("mp3", "libmp3lame", 44_100),
        ("adts", "aac", 16_000),
        ("ogg", "libopus", 48_000),
        ("flac", "flac", 44_100),
    ],
)
def test_an_onset_needs_only_a_frame_and_half_a_second_of_the_sound(listen, format, codec, rate):
    samples = bursts(8, (3.2, 8), rate=rate)  # FFmpeg begins by reading 64 KiB of a WAV
    start = encoded(samples[: round((3.2 + 1.5) * rate)], rate, format, codec)
    listening = listen("-")
    listening.feed(start)
    onset = listening.wait_for(type="onset")
    listening.end()  # within the sound
    reports = listening.reports(id=onset["id"], source="stdin", label=LABEL)
    assert [report["type"] for report in reports] == ["onset", "event", "end"]
    assert onset["start"] == pytest.approx(3.2, abs=0.15)


def test_a_recording_gives_the_events_of_classify_and_saves_their_audio(home, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", bursts(200, (1, 2), (10, 150), (170, 171)), RATE)
    options = ["--start-time=2026-05-01T23:59:55+02:00", "--save", tmp_path / "saved"]
    with path.open("rb") as file:
        lines = subprocess.check_output([EARMARK, "listen", "-", *options], stdin=file, text=True)
    assert f"2026-05-02 00:00:04.9  stdin  {LABEL} began (100%)\n" in lines
    assert f"2026-05-02 00:02:25.0  stdin  {LABEL} ended after 140.0 s (100%, SNR" in lines

    whole = soundfile.read(path, dtype="int16")[0]
    clips = sorted((tmp_path / "saved" / "stdin").glob("*/*.wav"))
    for clip, event in zip(clips, earmark.load().classify(path).events, strict=True):
        name, start, end, label, *_ = Path(f"{clip}.csv").read_text().splitlines()[1].split(",")
        assert (name, label) == (clip.name, LABEL)
        assert float(start) == pytest.approx(min(3, event.start))
        assert float(end) - float(start) == pytest.approx(min(60, event.end - event.start))
        saved, first = soundfile.read(clip, dtype="int16")[0], event.start - float(start)
        assert (saved == whole[round(first * RATE) :][: len(saved)]).all()
    assert sorted(each.recording for each in read_detections(tmp_path / "saved").wanted) == clips


def follows_a_promotion_and_a_rollback(listening):
    listening.feed(pcm(bursts(4, (1, 4))))
    first = listening.wait_for(type="onset", label=LABEL)
    with open_registry() as registry:
        registry.publish("noise", loudness_bundle("roar"))
        registry.promote("noise", 2, force=True)
        listening.wait_for(type="model", version=2, labels=["roar"])
        listening.feed(pcm(bursts(6, (2, 3))))
        listening.wait_for(type="end", id=first["id"])
        event = listening.wait_for(type="event", model={"name": "noise", "version": 2})
        assert (event["label"], event["start"]) == ("roar", pytest.approx(6, abs=0.05))
        registry.rollback("noise")
        listening.wait_for(2, type="model", version=1)


def test_it_follows_the_registry(listen):
    follows_a_promotion_and_a_rollback(listen(*RAW))


def test_it_follows_a_server_and_outlives_it(listen, home):
    with serve(home, anonymous=False) as server, open_registry() as registry:
        secret = registry.keys.create("ears").key
        listening = listen(*RAW, "--url", server.url, "--key", secret)
        follows_a_promotion_and_a_rollback(listening)
        listening.feed(pcm(bursts(4, (2, 4))))
        onset = listening.wait_for(2, type="onset", label=LABEL)
        server.process.kill()
        listening.wait_for(type="end", id=onset["id"])
        assert "server" in listening.wait_for(status="lost")["detail"]
    again = [EARMARK, "serve", "--host=127.0.0.1", f"--port={server.port}"]
    with running(again, home / "log"):
        eventually(
            lambda: succeeds(lambda: httpx.get(f"{server.url}/readyz").is_success, httpx.HTTPError)
        )
        eventually(
            lambda: listening.feed(pcm(bursts(0.3))) or listening.reports(status="listening")[1:]
        )
        listening.feed(pcm(bursts(5, (2, 3))))
        listening.wait_for(3, type="end", label=LABEL)
        listening.end()


def test_silence_is_reported_and_a_fast_feed_keeps_its_own_time(listen):
    listening = listen(*RAW)
    listening.feed(bytes(2 * RATE * 40) + pcm(bursts(30, (2, 3), (22, 23))))
    listening.end()
    statuses = [report["status"] for report in listening.reports(type="status")]
    assert statuses == ["listening", "silent", "listening", "stopped"]
    first, second = (
        datetime.fromisoformat(e["start_time"]) for e in listening.reports(type="event")
    )
    assert (second - first).total_seconds() == pytest.approx(20, abs=0.2)


def test_what_is_not_audio_is_refused(listen):
    listening = listen("-")
    listening.feed(b"not audio")
    listening.process.stdin.close()
    assert listening.process.wait(60) == 1
    assert "Error: Stdin cannot be read: " in listening.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dog.wav"], "use `earmark classify`"),
        (["rtsp://me:s3cr3t/x@127.0.0.1/a"], "write / as %2F"),
        (["rtsp://me:12#s3cr3t@127.0.0.1/a"], "write / as %2F"),
        (["me:s3cr3t@127.0.0.1/a"], "source1 is not a live source"),
        (["../a=-"], "not a live source"),
        (["a b=-"], "Name source 1 with"),
        (["a=-", "b=-"], "Only one source can be stdin"),
        (["a=-", "A=http://127.0.0.1"], "same name"),
        (["-", "--label=dgo"], "no class 'dgo'"),
        (["-", "--overlap=1"], "--overlap: "),
        (["-", "--webhook=me:s3cr3t@127.0.0.1"], "--webhook must be written as http://"),
        (["-", "--mqtt=mqtt://127.0.0.1/a+"], "cannot hold +"),
        (["-", "--save=saved", "--save-limit=lots"], "a size such as"),
        (["-", "--start-time=now"], "--start-time: "),
    ],
)
def test_a_mistake_is_named_without_the_password(home, arguments, message):
    result = CliRunner().invoke(cli, ["listen", *arguments])
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert "s3cr3t" not in result.stderr
