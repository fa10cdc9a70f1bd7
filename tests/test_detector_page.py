"""docs/detector.md, command by command. Tones stand in for owls, and a tiny model for YAMNet."""

import csv
import re
import shlex
from pathlib import Path

import httpx
import numpy as np

from benchmarks.bundles import make_bundle
from earmark.model.archive import pack
from tests.support.archives import report, run
from tests.support.datasets import sound, write
from tests.support.reviews import reviewing

PAGE = Path(__file__).parents[1] / "docs/detector.md"
OWLS_AT, OTHERS_AT = (2, 14), (8, 20)


def make_archive():
    """Owls call at one site, twice in each recording."""
    write(Path("owl.wav"), sound("middle", 0, 1))
    for seed in range(8):
        site = "south" if seed > 5 else "north"
        samples = np.random.default_rng(seed).normal(0, 0.01, 24 * 8000)
        calls = [*((at, "middle") for at in OWLS_AT if site == "north")]
        for at, label in [*calls, *zip(OTHERS_AT, ("low", "high"), strict=True)]:
            samples[at * 8000 :][:8000] = sound(label, 100 * seed + at, 1)
        write(Path(f"archive/{site}/2026050{seed + 1}_210000.wav"), samples)


def review(arguments):
    with reviewing(*arguments) as page, httpx.Client(base_url=page.url, timeout=60) as client:
        state = client.get("state").json()
        while each := state["detection"]:
            heard = any(each["start"] < at + 1 and at < each["end"] for at in OWLS_AT)
            verdict = "right" if heard and "north" in each["recording"] else "wrong"
            state = client.post("verdict", json={"id": each["id"], "verdict": verdict}).json()
    return page.stdout


def test_from_one_clip_to_a_promoted_detector_and_a_chart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    make_archive()
    Path("base.zip").write_bytes(pack(make_bundle("m5-mfcc", frame_seconds=1)))
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    printed = {}
    for line in script.replace("import yamnet", "import base.zip").splitlines():
        command, _, saved = line.partition(" > ")
        _, name, *arguments = shlex.split(command)
        printed[name] = review(arguments) if name == "review" else run(name, *arguments).stdout
        if saved:
            Path(saved).write_text(printed[name])

    assert re.search(r"owl: a threshold of [\d.]+ keeps", printed["review"])
    assert report("classify", "owl.wav", "--model", "owls")["model"]["version"] == 2
    counts = [*csv.DictReader(Path("counts.csv").read_text().splitlines())]
    expected = [("north", "owl", "2")] * 6 + [("south", "owl", "0")] * 2
    assert [(row["site"], row["label"], row["events"]) for row in counts] == expected
    assert "21:00: 12 in 0.04 h" in Path("owls.html").read_text()
