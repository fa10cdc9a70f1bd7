"""What 0.1.0 stored gives the labels that it gave then."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from earmark.inference.probabilities import directions, probabilities
from earmark.model import archive
from earmark.runtime.scoring import Scores

STORED = sorted((Path(__file__).parents[1] / "stored/0.1/bundles").glob("*.zip"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name[:8])
def test_a_converted_bundle_is_whole_in_format_2(path):
    bundle = archive.unpack(path.read_bytes())
    again = archive.unpack(archive.pack(bundle))
    assert (bundle.manifest.format, again.manifest) == (2, bundle.manifest)
    assert archive.read_manifest(io.BytesIO(path.read_bytes())) == bundle.manifest


def test_frames_that_the_old_rule_kept_are_more_likely_known_than_those_it_refused():
    (path,) = (each for each in STORED if archive.unpack(each.read_bytes()).manifest.unknown)
    with zipfile.ZipFile(path) as stored:
        rule = json.loads(stored.read("manifest.json"))["unknown"]
        old = safetensors.numpy.load(stored.read("weights.safetensors"))
    centre, axes, prototypes, noises, offsets = (
        old[f"unknown.{name}"] for name in ("centre", "axes", "prototypes", "vetoes", "offsets")
    )
    rng = np.random.default_rng(0)
    classes = rng.integers(len(prototypes), size=2000)
    scatter = rng.normal(size=(2000, len(centre))) * 10 ** rng.uniform(-3, 0, (2000, 1))
    embeddings = np.float32(centre + prototypes[classes] - 0.05 * noises[classes] + scatter)
    logits = np.float32(20 * np.eye(len(prototypes))[classes] - 20 + rng.uniform(0, 9, (2000, 1)))
    points = directions(embeddings, centre, axes)
    likeness = np.vecdot(points, prototypes[classes]) - offsets[classes, 0]
    likeness += rule["logit_weight"] * (logits.max(axis=1) - offsets[classes, 1])
    margins = (
        likeness - rule["threshold"],
        offsets[classes, 2] - np.vecdot(points, noises[classes]),
    )

    rows, unknown = probabilities(Scores(logits, embeddings), archive.unpack(path.read_bytes()))
    kept, refused = np.min(margins, axis=0) > 0.05, np.min(margins, axis=0) < -0.1
    assert kept.sum() > 100 < refused.sum()
    assert unknown[kept].max() < 0.5 < unknown[refused].min()
    assert (rows.argmax(axis=1) == classes).all()
