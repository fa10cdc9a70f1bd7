import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import soundfile

from benchmarks.bundles import noise

ROOT = Path(__file__).parent.parent
PLACES = {
    "app/earmark": "earmark",
    "trainer/earmark_trainer": "earmark_trainer",
    "migrations": "earmark/migrations",
}


def test_the_wheel_holds_every_file_and_classifies_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in PLACES:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=source, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    for folder, place in PLACES.items():
        files = (path for path in (source / folder).rglob("*") if path.is_file())
        names = (path.relative_to(source / folder) for path in files)
        assert [name for name in names if not (site / place / name).exists()] == []

    soundfile.write(tmp_path / "sound.wav", noise(48_000), 16_000)
    code = f"import earmark.cli.main as c; assert c.__file__.startswith({str(site)!r}); c.cli()"
    command = [sys.executable, "-c", code, "classify", "sound.wav", "--json"]
    environment = os.environ | {"PYTHONPATH": str(site), "EARMARK_HOME": str(tmp_path / "home")}
    result = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
    assert (result["model"]["name"], len(result["frames"])) == ("starter", 2)
