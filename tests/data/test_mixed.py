import numpy as np
import pytest

from earmark.errors import InvalidDataset
from earmark_trainer.data.checks import check_classes
from earmark_trainer.data.clips import load_clips
from earmark_trainer.data.layouts.read import read_dataset, read_datasets
from tests.support.datasets import touch, write, write_classes


def site(root, folders, annotated="", seconds=60):
    """Two recordings with an owl, and two files of the given length in each folder."""
    for name in "ab":
        write(root / annotated / f"{name}.wav", np.zeros(seconds * 8000))
        (root / annotated / f"{name}.txt").write_text("1\t2\towl")
    for folder, length in folders.items():
        for name in ("one", "two"):
            write(root / folder / f"{name}.wav", np.zeros(length * 8000))
    return root


def whole_labels(dataset):
    return {
        entry.path.parent.relative_to(dataset.root).as_posix(): " + ".join(entry.labels)
        for entry in dataset.entries
        if entry.annotations is None
    }


@pytest.mark.parametrize("annotated", ["", "north"])
@pytest.mark.parametrize(
    "expected",
    [
        {"dog": "dog"},
        {"dog/2026-05-01": "dog"},
        {"Owl": "owl", "dog": "dog"},
        {"clips/owl": "owl", "clips/dog": "dog"},
        {"mine/cat": "cat", "mine/dog": "dog"},
        {"mine/owl": "owl", "mine/dog": "dog", "more clips/cat": "cat"},
        {"cat/near": "cat", "dog/near": "dog", "dog/far": "dog"},
        {"cat,dog": "cat + dog", "dog": "dog", "noise": ""},
    ],
)
def test_class_folders_beside_annotations_are_learned(tmp_path, annotated, expected):
    dataset = read_dataset(site(tmp_path, dict.fromkeys(expected, 1), annotated))
    assert {at: name.lower() for at, name in whole_labels(dataset).items()} == expected
    assert sum(bool(entry.annotations) for entry in dataset.entries) == 2
    assert not dataset.skipped


def test_class_folders_beside_annotations_keep_their_split(tmp_path):
    site(tmp_path, {"train/dog": 1, "test/dog": 1}, "train")
    found = {(entry.labels, entry.part) for entry in read_dataset(tmp_path).entries}
    assert found == {((), "train"), (("dog",), "train"), (("dog",), "test")}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ({"south": 60}, []),
        ({"south": 60, "clips/dog": 1}, ["dog"]),
        ({"south": 60, "mine/dog": 1, "mine/cat": 1}, ["cat", "dog"]),
        ({"field": 60, "2026-05-01": 60, "unsorted": 1, "dog": 1}, ["dog"]),
        ({"north": 60, "dog": 1}, ["dog"]),
    ],
)
def test_recordings_that_are_not_annotated_are_no_class(tmp_path, folders, classes):
    dataset = read_dataset(site(tmp_path, folders, "north"))
    assert sorted(whole_labels(dataset).values()) == classes
    assert len(dataset.skipped) == 2 * (len(folders) - len(classes))


@pytest.mark.parametrize(
    ("folders", "seconds", "doubtful"),
    [
        ({"south": 10}, 10, "south"),
        ({"dog": 1, "rain": 60}, 60, "rain"),
        ({"owl": 60}, 60, "owl"),
        ({"rain": 40}, 120, "rain"),
    ],
)
def test_a_folder_that_may_be_either_is_named(tmp_path, folders, seconds, doubtful):
    with pytest.raises(InvalidDataset, match=f"clips of the class '{doubtful}', or recordings"):
        read_dataset(site(tmp_path, folders, seconds=seconds))


def test_notes_on_one_clip_do_not_drop_its_class(tmp_path):
    write_classes(site(tmp_path, {}), 3, ["cat", "dog"]).joinpath("dog/0.txt").write_text(
        "0\t1\tyap"
    )
    with pytest.raises(InvalidDataset, match="clips of the class 'dog', or recordings"):
        read_dataset(tmp_path)


def test_a_table_of_clips_and_class_folders_beside_annotations(tmp_path):
    site(tmp_path, {"listed": 1, "owl": 1, "cat": 1}, "north")
    (tmp_path / "list.csv").write_text("file,label\nlisted/one.wav,dog\nlisted/two.wav,dog")
    assert whole_labels(read_dataset(tmp_path)) == {"listed": "dog", "owl": "owl", "cat": "cat"}


def check(*paths):
    dataset = read_datasets(paths)
    check_classes(dataset, load_clips(dataset, 8000, paths[0].parent / "cache"))


@pytest.mark.parametrize("inside", [".keep", "notes.txt", "calls.zip"])
@pytest.mark.parametrize("above", ["", "train/"])
def test_a_class_folder_without_audio_stops_training(tmp_path, above, inside):
    write_classes(tmp_path / "set" / above, 1, ["low", "high"])
    touch(tmp_path / "set", f"{above}owl/{inside}")
    with pytest.raises(InvalidDataset, match=r"'owl' has no usable audio.* holds no recordings"):
        check(tmp_path / "set")
    check(tmp_path / "set", write_classes(tmp_path / "more", 1, ["Owl"]))


def test_other_folders_without_audio_do_not(tmp_path):
    root = write_classes(tmp_path / "set", 1, ["low", "high"])
    touch(root, "docs/a.pdf", ".git/a", "background/.keep", "found/.earmark", "__MACOSX/a.wav")
    (root / "best").symlink_to(root / "low")
    assert read_dataset(root).empty == ()


def test_datasets_that_share_a_file_must_agree(tmp_path):
    folders = touch(tmp_path / "set", "dog/a.wav", "cat/b.wav")
    (tmp_path / "link.wav").symlink_to(folders / "dog/a.wav")
    (table := tmp_path / "table.csv").write_text("file,label,split\nlink.wav,Dog,test")
    entries = read_datasets([folders, table, folders]).entries
    assert [(each.labels, each.part) for each in entries] == [(("cat",), None), (("dog",), "test")]
    table.write_text("file,label\nlink.wav,cat")
    with pytest.raises(InvalidDataset, match=r"set gives it 'dog', and .*csv gives it 'cat'"):
        read_datasets([folders, table])
