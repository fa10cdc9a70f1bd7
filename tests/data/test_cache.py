import os
import resource
import shutil

import numpy as np
import pytest
import soundfile

from earmark.errors import InvalidDataset, Unavailable
from earmark_trainer.data.clips import load_clips
from earmark_trainer.data.layouts.read import read_dataset
from tests.support.datasets import sound, write, write_classes


@pytest.fixture
def root(tmp_path):
    return write_classes(tmp_path / "set", 2)


def load(root, rate=8000, **options):
    """The clips, and how many files were decoded for them."""
    steps = []
    clips = load_clips(
        read_dataset(root),
        rate,
        root.parent / "cache",
        progress=lambda *s: steps.append(s),
        **options,
    )
    return clips, len(steps) - 1


def assert_holds_its_files(clips):
    for index, path in enumerate(clips.files):
        np.testing.assert_array_equal(clips.samples(index), soundfile.read(path)[0])
        assert clips.labels[clips.targets[index].argmax()] == path.parent.name


def test_only_new_and_changed_files_are_decoded(root):
    first, decoded = load(root)
    assert (decoded, load(root)[1]) == (6, 0)
    assert isinstance(first.audio, np.memmap)
    before = first.samples(0)

    write(root / "low/new.wav")
    write(first.files[0], sound("high", 1, seconds=0.3))
    clips, decoded = load(root)
    assert decoded == 2
    assert_holds_its_files(clips)
    assert_holds_its_files(clips.subset([5, 1]))
    np.testing.assert_array_equal(first.samples(0), before)  # a running job is not disturbed


def test_a_file_moved_over_another_of_its_size_and_date_is_decoded(root):
    for path in root.glob("*/*"):
        os.utime(path, (0, 0))
    load(root)
    (root / "high/0.wav").replace(root / "low/0.wav")
    assert_holds_its_files(load(root)[0])


def test_a_cache_survives_a_kill_and_does_not_grow_for_ever(root):
    load(root)
    [index] = root.parent.glob("cache/*/*/index.jsonl")
    samples = index.with_name("samples.int16")
    index.write_bytes(index.read_bytes()[:-9])
    samples.write_bytes(samples.read_bytes()[:-101])
    clips, decoded = load(root)
    assert decoded == 1
    assert_holds_its_files(clips)

    for seed in range(4):
        for path in clips.files:
            write(path, sound("low", seed, seconds=0.6 - seed / 100))
        assert_holds_its_files(load(root)[0])
    assert samples.stat().st_size < 2 * 2 * clips.lengths.sum()


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: b"\xff\0 not JSON",
        lambda line: b"[]",
        lambda line: b"7",
        lambda line: line.replace(b", 4800,", b", 4000,"),
    ],
)
def test_a_damaged_line_of_the_index_costs_one_file(root, damage):
    load(root)
    [index] = root.parent.glob("cache/*/*/index.jsonl")
    first, rest = index.read_bytes().split(b"\n", 1)
    index.write_bytes(damage(first) + b"\n" + rest)
    clips, decoded = load(root)
    assert (decoded, load(root)[1]) == (1, 0)
    assert_holds_its_files(clips)


def test_a_full_disk_is_named_and_spoils_nothing(root):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (45_001, limits[1]))
    try:
        with pytest.raises(Unavailable, match=r"cannot be stored in .*cache.* Make room"):
            load(root)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    clips, decoded = load(root)
    assert decoded == 2
    assert_holds_its_files(clips)


def test_pipes_and_loops_of_links_are_skipped(root):
    os.mkfifo(root / "low/pipe.wav")
    os.mkfifo(root / "pipe.csv")
    (root / "low/loop.wav").symlink_to("loop.wav")
    clips, _ = load(root)
    assert len(clips) == 6
    assert "symbolic links" in clips.skipped[root / "low/loop.wav"]
    assert "It is a pipe" in clips.skipped[root / "low/pipe.wav"]


def test_unusable_files_are_listed_and_skipped(root):
    (root / "low/notes.wav").write_text("not audio")
    (root / "low/gone.wav").symlink_to(root / "nowhere")
    write(root / "hush/silent.wav", np.zeros(999))
    cut_off = write(root / "low/cut.wav")
    cut_off.write_bytes(cut_off.read_bytes()[:5000])
    clips, _ = load(root)
    assert (len(clips), clips.labels) == (7, ("high", "low", "middle"))
    assert [path.name for path in clips.skipped] == ["silent.wav", "gone.wav", "notes.wav"]
    assert clips.damaged == (cut_off,)


def test_a_table_whose_files_are_all_missing(root):
    (root / "metadata.csv").write_text("file,label\nx.wav,dog\n")
    with pytest.raises(InvalidDataset, match=r"x\.wav: No such file"):
        load(root)


def test_copies_and_named_sources_are_joined(root):
    write(root / "copy.flac", soundfile.read(root / "low/0.wav", dtype="int16")[0])
    rows = ["low/0.wav,a,1", "low/1.wav,a,1", "copy.flac,b,2", "high/0.wav,b,2", "high/1.wav,b,"]
    (root / "metadata.csv").write_text("\n".join(["file,label,source", *rows]))
    *joined, alone = load(root)[0].sources
    assert len({*joined}) == 1
    assert alone not in joined


def test_the_fingerprint_follows_audio_and_labels_alone(root):
    fingerprint = load(root)[0].fingerprint
    moved = shutil.copytree(root, root.with_name("moved"))
    (moved / "low/0.wav").rename(moved / "low/z.wav")
    assert load(moved, 16_000)[0].fingerprint == fingerprint
    (moved / "low/z.wav").rename(moved / "high/z.wav")
    assert load(moved)[0].fingerprint != fingerprint


def test_a_recording_is_cut_into_clips_of_one_source(tmp_path):
    audio = np.concatenate([sound("", 0, 2), sound("low", 1, 1), np.zeros(16_000)])
    path = write(tmp_path / "set/dawn.wav", audio)
    path.with_suffix(".txt").write_text("2\t3\tlow")
    clips, _ = load(path.parent, frame_samples=8000)
    assert clips.multi_label
    assert clips.targets.ravel().tolist() == [0, 1]
    assert len({*clips.sources}) == 1
    np.testing.assert_allclose(clips.samples(1), audio[16_000:24_000], atol=1e-4)

    path.with_suffix(".txt").write_text("2000\t3000\tlow")
    with pytest.raises(InvalidDataset, match=r"lasts 5\.0 s, but .* starts at 2000 s"):
        load(path.parent)
