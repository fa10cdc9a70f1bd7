"""`earmark train`, `evaluate` and `architectures`, as users run them."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import earmark
from benchmarks.server import EARMARK
from earmark.cli.main import cli
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.registry.registry import Registry
from earmark.settings import Settings
from earmark_trainer.evaluation.metrics import Metrics
from tests.support.datasets import sound, write, write_classes
from tests.support.processors import needs_int8

QUICK = "frame_seconds = 0.5\nepochs = 3\naugment = false\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quick.toml").write_text(QUICK)
    return tmp_path / "home"


def run(*arguments):
    return CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def training(dataset, *options):
    network = [] if "--from" in options else ["--arch", "m5-mfcc"]
    return (
        "train",
        str(dataset),
        "--name",
        "tones",
        "--recipe",
        "quick.toml",
        *network,
        *map(str, options),
    )


def bundle(reference):
    with Registry.open(Settings()) as registry:
        return registry.bundle(registry.resolve(reference))


def test_train_then_evaluate_then_build_on_it(tmp_path, home):
    tones = write_classes(tmp_path / "tones", 15, ["low", "middle", "high", "background"])
    (tones / "low/broken.wav").write_text("not audio")
    first = report(*training(tones, "--seed", "7"))
    metrics = Metrics.model_validate(first["metrics"])
    assert (first["name"], first["version"], first["production"]) == ("tones", 1, True)
    assert (metrics.accuracy, metrics.clips, metrics.background_clips) == (1, 9, 3)
    assert [point["epoch"] for point in metrics.curves] == [1, 2, 3]
    assert [*first["skipped"]] == [str(tones / "low/broken.wav")]
    assert not [*home.glob("cache/checkpoints/*")]

    published = bundle("tones")
    assert published.manifest.labels == ("high", "low", "middle")
    assert published.manifest.temperature != 1
    assert published.manifest.provenance["seed"] == 7
    assert published.manifest.provenance["recipe"]["epochs"] == 3
    assert "earmark" in published.manifest.provenance["packages"]
    assert "100.0" in published.report
    assert str(tmp_path) not in published.manifest.model_dump_json()

    again = report("evaluate", "tones", shutil.copytree(tones, tmp_path / "copy"))
    assert (again["clips"], again["trained_on_clips"], again["unseen_accuracy"]) == (45, 48, 1)
    assert "trained on 48 of these 60 clips" in again["warnings"][0]

    write(tmp_path / "fresh/test/LOW/a.wav", sound("low", 1))
    write(tmp_path / "fresh/test/high/mislabelled.wav", sound("low", 2))
    write(tmp_path / "fresh/test/[red]hiss/a.wav")
    write(tmp_path / "fresh/train/low/unused.wav")
    fresh = run("evaluate", "tones", "fresh")
    assert "Accuracy 50.0% on 2 clips" in fresh.stdout
    assert "no class for [red]hiss" in fresh.stderr
    assert "trained on" not in fresh.stderr

    second = run(*training(tones, "--from", "tones", "--cross-validate"))
    assert "earmark models promote tones:2" in second.stdout
    assert "The base version was trained on 48 of the 60 test clips" in second.stderr
    assert bundle("tones:2").manifest.provenance["base"] == "tones:1"


@needs_int8
def test_a_version_is_served_in_8_bits_unless_that_is_unsafe_or_turned_off(tmp_path, monkeypatch):
    tones = write_classes(tmp_path / "tones", 15, ["low", "high"])
    report(*training(tones))
    trained = bundle("tones").manifest
    assert "the same label as float32" in trained.provenance["int8"]
    assert earmark.load("tones").runner.precision == "int8"

    report(*training(tones, "--from", "tones"))
    assert bundle("tones:2").manifest.int8 == trained.int8  # its head was fitted on those features

    monkeypatch.setattr("earmark.quantization.MIN_AGREEMENT", 1.01)
    report(*training(tones))
    assert bundle("tones:3").manifest.int8 is None
    assert "not used, since it changed the label" in run("models", "show", "tones:3").stdout

    monkeypatch.setenv("EARMARK_PRECISION", "float32")
    report(*training(tones, "--from", "tones"))
    assert bundle("tones:4").manifest.int8 is None


def test_few_clips_are_cross_validated_and_all_fitted(tmp_path):
    few = write_classes(tmp_path / "few", 2, ["low", "high"])
    write(few / "middle/only.wav")
    result = report(*training(few))
    assert result["metrics"]["protocol"] == "cross-validation"
    assert result["metrics"]["accuracy"] == np.mean([fold["accuracy"] for fold in result["folds"]])
    assert result["metrics"]["warnings"] == [
        "Only 4 clips are tested, so the figures say little. Add recordings.",
        "No clip of middle is tested. Add recordings.",
    ]
    assert report("evaluate", "tones", few)["trained_on_clips"] == 5


def test_test_clips_change_nothing_but_the_metrics(tmp_path):
    write_classes(tmp_path / "set/train", 10, ["low", "high"])
    test = write_classes(tmp_path / "set/test", 2, ["low", "high"])
    assert report(*training("set"))["metrics"]["accuracy"] == 1
    for path in test.glob("*/*"):
        write(path, sound({"low": "high", "high": "low"}[path.parent.name], int(path.stem)))
    assert report(*training("set"))["metrics"]["accuracy"] == 0

    first, second = bundle("tones:1"), bundle("tones:2")
    np.testing.assert_equal(dict(first.tensors), dict(second.tensors))
    results = {"metrics", "provenance"}
    assert first.manifest.model_dump(exclude=results) == second.manifest.model_dump(exclude=results)


def write_field(folder, seeds):
    for seed in seeds:
        audio = sound("", seed, 14)
        events = [(1 + seed % 2, "low"), (5, "high"), (8, "low"), (8, "high")]
        for start, label in events:
            audio[start * 8000 : (start + 1) * 8000] += sound(label, start + seed, 1) / 2
        lines = [f"{start}\t{start + 1}\t{label}" for start, label in events]
        write(folder / f"{seed}.wav", audio).with_suffix(".txt").write_text("\n".join(lines))
    return folder


def test_annotations_and_clips_make_one_detector_that_is_measured_on_events(tmp_path):
    field, clips = write_field(tmp_path / "field", [0, 1]), write_classes(tmp_path / "clips", 2)
    trained = run(*training(field, clips, "--epochs", "5"))
    assert trained.stdout.startswith("Event F1 ")
    assert "on 8 events in 0.5 minutes of annotated recordings" in trained.stdout
    assert "No recording has an annotation of middle" in trained.stderr
    assert re.search(r"^middle +2 +2 ", trained.stderr, re.MULTILINE)
    manifest = bundle("tones").manifest
    assert manifest.labels == ("high", "low", "middle")
    assert (manifest.activation, manifest.aggregate) == ("sigmoid", "max")

    later = write_field(tmp_path / "later", range(2, 10))
    events = report("evaluate", "tones", later)["events"]
    assert (events["found"] + events["missed"], events["tested_on"]) == (32, "recordings")
    assert events["f1_interval"][0] <= events["f1"] > 0.9
    assert events["sharp_f1"] > 0.8
    assert [len(each["thresholds"]) for each in events["classes"]] == [9, 9]

    good = bundle("tones")
    swapped = good.manifest.model_copy(update={"labels": ("low", "high", "middle")})
    (tmp_path / "swapped.zip").write_bytes(archive.pack(Bundle(swapped, good.tensors)))
    compared = report("compare", "swapped.zip", "tones", later)
    assert (compared["measure"], compared["beyond_chance"]) == ("event F1", True)
    assert compared["difference"] > 0.3
    assert {"truth": "high", "first": None, "second": "high"}.items() <= next(
        each for each in compared["disagreements"] if each["truth"] == "high"
    ).items()
    assert "may be chance" in run("compare", "tones", "tones:1", later).stdout


def test_two_versions_are_compared_clip_by_clip(tmp_path):
    first = report(*training(write_classes(tmp_path / "tones", 12)))
    assert first["metrics"]["events"]["tested_on"] == "mixtures"
    good = bundle("tones")
    swapped = good.manifest.model_copy(update={"labels": ("low", "high", "middle")})
    (tmp_path / "swapped.zip").write_bytes(archive.pack(Bundle(swapped, good.tensors)))
    printed = run("compare", "tones", "swapped.zip", write_classes(tmp_path / "new/set", 4)).stdout
    assert "tones:1 has the better accuracy (p = 0.0078)" in printed
    assert re.search(r"low/\d.wav +- +low +low +high", printed)
    with Registry.open(Settings()) as registry:
        stored = registry.resolve("tones").clips
    assert (stored.count, stored.held_out) == (first["metrics"]["clips"], True)


def test_a_killed_job_publishes_nothing_and_resumes_to_the_same_weights(tmp_path, home):
    command = training(write_classes(tmp_path / "tones", 12), "--epochs", "8")
    same_threads = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen([EARMARK, *command], env=same_threads) as job:
        while job.poll() is None and not [*home.glob("cache/checkpoints/*.pt")]:
            time.sleep(0.005)
        job.kill()
    assert run("models", "show", "tones").exit_code == 1

    assert "Fitting: 1/8" not in run(*command).stderr
    assert "Fitting: 1/8" in run(*command).stderr
    np.testing.assert_equal(dict(bundle("tones:1").tensors), dict(bundle("tones:2").tensors))


def test_two_ranks_publish_one_version(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--standalone", "--local-addr=127.0.0.1"]
    command = training(write_classes(tmp_path / "tones", 12), "--json")
    output = subprocess.check_output([*torchrun, *meeting, "--no-python", EARMARK, *command])
    assert json.loads(output)["metrics"]["accuracy"] == 1
    assert bundle("tones").manifest.provenance["ranks"] == 2
    assert run("models", "show", "tones:2").exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent --name a", "absent does not exist"),
        ("train set --name a/b", "cannot name a model"),
        ("train set --name a --arch m6", "No architecture is named 'm6'"),
        ("train set --name a --arch m5 --from starter", "Leave out --arch or --from"),
        ("train set --name a --test-fold 1 --cross-validate", "Leave out --test-fold"),
        ("train set --name a --test-fold 1", "It has no folds"),
        ("train set --name a --recipe absent.toml", "Cannot read the recipe"),
        ("train set --name a --recipe fine-tune", "Name one with --from"),
        ("train set/low/0.wav --name a", "0.wav is not a dataset"),
        ("train set --name a --from absent", "absent"),
        ("train set/low --name a", "put each class's files in a folder"),
        ("train one --name a", "only the class 'low'"),
        ("train set silent --name a", "The class 'owl' has no usable audio"),
        ("train set --name a --ambience absent", "absent is not a folder"),
        ("evaluate starter set", "None of the dataset's classes (high, low, middle)"),
    ],
)
def test_mistakes_are_named_before_any_fitting(tmp_path, arguments, message):
    write_classes(tmp_path / "set", 2)
    write_classes(tmp_path / "one", 2, ["low"])
    write(tmp_path / "silent/owl/quiet.wav", np.zeros(8000))
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert "Fitting" not in result.stderr


def test_architectures():
    listed = {row["name"]: row for row in report("architectures")}
    expected = {"parameters": 256_538, "sample_rate": 16_000, "frame_samples": 16_000}
    assert expected.items() <= listed["abdoli-16000"].items()
    assert "256,538" in run("architectures").stdout


def test_a_retraining_on_swapped_folders_is_not_promoted(tmp_path):
    (tmp_path / "quick.toml").write_text("augment = false\n")
    tones = write_classes(tmp_path / "tones", 6, ["low", "middle", "high"])
    swapped = tmp_path / "swapped"
    for old, new in {"low": "high", "middle": "middle", "high": "low"}.items():
        shutil.copytree(tones / old, swapped / new)
    for dataset in (tones, swapped):
        report(*training(dataset, "--from", "starter"))
    plan = report("models", "promote", "tones:2", "--dry-run")
    assert "swap 'high' and 'low'" in plan["objections"]
    assert run("models", "promote", "tones:2").exit_code
    assert report("models", "show", "tones")["version"] == 1
