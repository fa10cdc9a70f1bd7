"""A bundle from outside is read as it was meant, or refused before it can cost anything."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.errors import InvalidBundle, LimitExceeded
from earmark.model import archive
from earmark.model.archive import MANIFEST, REPORT, WEIGHTS
from earmark.model.bundle import PROBE_LOGITS
from tests.support.registries import tiny_bundle

BUNDLE = tiny_bundle(report="<p>A report</p>")
PACKED = archive.pack(BUNDLE)
FILES = {
    name: zipfile.ZipFile(io.BytesIO(PACKED)).read(name) for name in (MANIFEST, WEIGHTS, REPORT)
}
WEIGHT = "layers.0.weight"


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as output:
        for name, data in files.items():
            output.writestr(name, data)
    return buffer.getvalue()


def with_tensors(changes):
    tensors = {k: v for k, v in {**BUNDLE.tensors, **changes}.items() if v is not None}
    return zipped({**FILES, WEIGHTS: safetensors.numpy.save(tensors)})


def with_manifest(network=(), **changes):
    manifest = {**json.loads(FILES[MANIFEST]), **changes}
    manifest["network"].update(network)
    return zipped({**FILES, MANIFEST: json.dumps(manifest)})


def test_a_zip_and_a_folder_hold_the_same_bytes_every_time(tmp_path):
    archive.write_folder(archive.unpack(PACKED), tmp_path)
    assert archive.pack(archive.read_folder(tmp_path)) == PACKED
    np.testing.assert_equal(archive.unpack(PACKED).tensors, BUNDLE.tensors)


def test_a_folder_zipped_by_hand_is_the_same_bundle():
    files = {f"my model/{name}": data for name, data in FILES.items()}
    files[f"my model/{MANIFEST}"] = b"\xef\xbb\xbf" + FILES[MANIFEST]
    extras = ["my model/", "my model/README.md", "my model/.DS_Store", f"__MACOSX/._{WEIGHTS}"]
    assert archive.pack(archive.unpack(zipped(files | dict.fromkeys(extras, b"")))) == PACKED


REFUSED = {
    "empty": (b"", "not a whole, readable zip"),
    "cut off": (PACKED[:-200], "not a whole, readable zip"),
    "a flipped bit": (PACKED.replace(b"A report", b"A rePort"), "CRC"),
    "no weights": (zipped({MANIFEST: FILES[MANIFEST]}), "no weights.safetensors"),
    "a path upwards": (zipped({**FILES, "../README.md": ""}), "leads out"),
    "an absolute path": (zipped({**FILES, "/README.md": ""}), "leads out"),
    "a pickle": (zipped({**FILES, "model.pt": ""}), "'model.pt'"),
    "two manifests": (zipped({**FILES, f"other/{MANIFEST}": ""}), "one each"),
    "many files": (zipped(dict.fromkeys(map(str, range(200)), "")), "more than 100 files"),
    "bzip2": (zipped(FILES, zipfile.ZIP_BZIP2), "compressed unusually"),
    "not JSON": (zipped({**FILES, MANIFEST: "[" * 100_000}), "manifest.json is not valid"),
    "a newer format": (with_manifest(format=3, novelty=1), "Upgrade Earmark"),
    "a label too few": (with_manifest(labels=["cat"]), "1 labels for 2 outputs"),
    "no hop": (with_manifest(overlap=1), "'overlap'"),
    "a NaN temperature": (with_manifest(temperature=float("nan")), "'temperature'"),
    "an accuracy in percent": (with_manifest(metrics={"accuracy": 96.7}), "from 0 to 1"),
    "an endless frame": (with_manifest({"frame_samples": 10**12}), "frame_samples"),
    "not safetensors": (zipped({**FILES, WEIGHTS: b"\x80\x04 a pickle"}), "not a safetensors"),
    "short weights": (zipped({**FILES, WEIGHTS: FILES[WEIGHTS][:-4]}), "size"),
    "a missing tensor": (with_tensors({WEIGHT: None}), f"lack '{WEIGHT}'"),
    "no probe": (with_tensors({PROBE_LOGITS: None}), "lack 'probe.logits'"),
    "a spare tensor": (with_tensors({"spare": np.zeros(1, np.float32)}), "'spare'"),
    "a wrong shape": (with_tensors({WEIGHT: np.zeros(3, np.float32)}), r"shape \(3,\)"),
    "integers": (with_tensors({WEIGHT: BUNDLE.tensors[WEIGHT].astype(np.int32)}), "float32"),
    "infinity": (with_tensors({WEIGHT: BUNDLE.tensors[WEIGHT] + np.inf}), "NaN or infinity"),
}


@pytest.mark.parametrize(("data", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_bundle_is_refused_with_its_cause(data, cause):
    with pytest.raises(InvalidBundle, match=cause):
        archive.read_zip(io.BytesIO(data))


@pytest.mark.parametrize("name", FILES)
def test_a_small_zip_of_a_huge_file_is_refused_without_unpacking_it(name):
    data = zipped({**FILES, name: FILES[name] + bytes(40 << 20)})
    tracemalloc.start()
    try:
        with pytest.raises((InvalidBundle, LimitExceeded), match=r"limit|size"):
            archive.unpack(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_an_oversized_upload_is_refused(tmp_path):
    with (tmp_path / "sparse.zip").open("w+b") as file:
        file.truncate(archive.MAX_BUNDLE_BYTES + 1)
        with pytest.raises(LimitExceeded, match="512 MiB"):
            archive.read_zip(file)


@settings(max_examples=300)
@given(
    name=st.sampled_from([None, MANIFEST, WEIGHTS]),
    edits=st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_damage_anywhere_gives_a_sound_bundle_or_a_refusal(name, edits):
    data = bytearray(FILES[name] if name else zipped(FILES))
    for position, value in edits:
        data[position % len(data)] = value
    try:
        bundle = archive.unpack(zipped({**FILES, name: data}) if name else bytes(data))
    except (InvalidBundle, LimitExceeded):
        return
    assert all(np.isfinite(tensor).all() for tensor in bundle.tensors.values())
    assert {n: bundle.tensors[n].shape for n in bundle.manifest.tensors} == bundle.manifest.tensors
