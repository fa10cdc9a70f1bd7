"""Recordings with tones at known times, and the command as users run it."""

import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from earmark.cli.main import cli
from earmark.model.archive import pack
from tests.support.datasets import write
from tests.support.tones import RATE, TONES, tone, tone_bundle


def record(name, seconds, *sounds):
    """Each sound is a start, an end and some of the letters of TONES."""
    samples = np.random.default_rng(0).normal(0, 0.002, round(seconds * RATE))
    for start, end, letters in sounds:
        span = samples[round(start * RATE) : round(end * RATE)]
        span += sum(tone(TONES.index(letter), len(span)) for letter in letters) / 4
    return write(Path(name), samples)


def tone_model():
    Path("tones.zip").write_bytes(pack(tone_bundle(activation="sigmoid")))
    return "--model", "tones.zip"


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def report(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def events_table(*rows, name="events.csv"):
    lines = [",".join(map(str, row)) for row in rows]
    Path(name).write_text("\n".join(["file,start,end,label,probability", *lines]))
    return name
