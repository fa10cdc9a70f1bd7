"""Earmark as pip installs it, away from the checkout. Its dependencies are this environment's."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from ast import literal_eval
from pathlib import Path

import pytest
import soundfile

from benchmarks.bundles import noise

ROOT = Path(__file__).parent.parent
INSTALLED_AS = {
    "app/earmark": "earmark",
    "trainer/earmark_trainer": "earmark_trainer",
    "migrations": "earmark/migrations",
}
CLASSIFY = """
import earmark
print(earmark.__file__)
print(earmark.load("starter").classify("sound.wav").probabilities)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with the files as they are now, whether or not they have been committed."""
    folder = tmp_path_factory.mktemp("source")
    for name in (*INSTALLED_AS, "benchmarks"):  # the last must stay out of the wheel
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--message=Test"]):
        run(*git, *step, cwd=folder, env={"PATH": os.environ["PATH"]})
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    done = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    assert "WARNING" not in done.stdout + done.stderr
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_the_source_under_earmarks_names_and_nothing_else(source, wheel):
    expected = {
        file.replace(folder, place, 1)
        for folder, place in INSTALLED_AS.items()
        for file in run("git", "ls-files", folder, cwd=source).stdout.splitlines()
    }
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == expected
    assert "earmark/py.typed" in names


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_command_and_the_import_classify_beside_another_app(origin, source, wheel, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    install = ("install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile")
    requirement = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    run(sys.executable, "-m", "pip", *install, "--target", site, requirement, cwd=tmp_path)

    for package in ("app", "trainer", "migrations"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text("raise SystemExit('Not ours to import')")
    soundfile.write(project / "sound.wav", noise(48_000), 16_000)
    variables = {"PYTHONPATH": f"{project}{os.pathsep}{site}", "EARMARK_HOME": f"{tmp_path}/home"}
    there = {"cwd": project, "env": os.environ | variables}

    command = site / "bin" / "earmark"
    answer = json.loads(run(command, "classify", "sound.wav", "--json", **there).stdout)
    file, probabilities = run(sys.executable, "-c", CLASSIFY, **there).stdout.splitlines()
    assert Path(file).is_relative_to(site)
    assert literal_eval(probabilities) == pytest.approx(answer["probabilities"], abs=1e-3)
    assert (answer["model"]["name"], len(answer["probabilities"])) == ("starter", 10)
    assert "--recipe" in run(command, "train", "--help", **there).stdout
