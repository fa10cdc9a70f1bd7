import sys
from collections import Counter

import pytest

from earmark.errors import InvalidDataset
from earmark_trainer.data.layouts.read import read_dataset
from tests.support.datasets import touch


def read(path, *fields):
    dataset = read_dataset(path)
    return {
        entry.path.relative_to(dataset.root).as_posix(): (
            " + ".join(entry.labels),
            *(getattr(entry, field) for field in fields),
        )
        for entry in dataset.entries
    }


@pytest.mark.parametrize(
    "expected",
    [
        {"dog/a.wav": ("dog", None), "[b]rain 雨/deep/b": ("[b]rain 雨", None)},
        {"zip/audio/dog/a.wav": ("dog", None), "zip/audio/cat/a.wav": ("cat", None)},
        {"train/a.wav": ("train", None), "test/a.wav": ("test", None)},
        {"train/train/a.wav": ("train", "train"), "Test/bus/a.wav": ("bus", "test")},
        {"dog/train/a.wav": ("dog", "train"), "cat/val/a.wav": ("cat", "validation")},
        {
            "train/dog/a.wav": ("dog", "train"),
            "test/_background_noise_/a.wav": ("", "test"),
            "Background/a.wav": ("", None),
        },
        {
            "train/dog_bark/a.wav": ("dog_bark", "train"),
            "train/dog_bark/b.wav": ("dog_bark", "train"),
            "test/Dog bark/a.wav": ("dog_bark", "test"),
        },
    ],
)
def test_class_folders(tmp_path, expected):
    clutter = ".DS_Store", "dog/._a.wav", "__MACOSX/dog/a.wav", "README", "dog/cover.JPG"
    assert read(touch(tmp_path, *expected, *clutter), "part") == expected


def test_unlabelled_files_beside_splits_do_not_make_classes_of_them(tmp_path):
    touch(tmp_path, "train/dog/a.wav", "test/b.wav", "unsorted/may/c.wav")
    assert read(tmp_path, "part") == {"train/dog/a.wav": ("dog", "train")}
    assert len(read_dataset(tmp_path).skipped) == 2


def test_folders_give_folds_and_esc_names_give_sources(tmp_path):
    touch(tmp_path, "esc/001 - Dog bark/2-77-A.ogg", "esc/002 - Rain/5-8-B.ogg")
    touch(tmp_path, "own/fold1/dog/a.wav", "own/fold2/dog/b.wav")
    assert read(tmp_path / "esc", "fold", "source") == {
        "001 - Dog bark/2-77-A.ogg": ("dog_bark", 2, "77"),
        "002 - Rain/5-8-B.ogg": ("rain", 5, "8"),
    }
    assert [*read(tmp_path / "own", "fold").values()] == [("dog", 1), ("dog", 2)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.wav", "set/cat/b.wav", "set/loose.wav")
    (tmp_path / "set/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/cat/loop").symlink_to(tmp_path / "set")
    assert read(tmp_path / "set") == {"cat/b.wav": ("cat",), "dog/a.wav": ("dog",)}
    assert [path.name for path in read_dataset(tmp_path / "set").skipped] == ["loose.wav"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_names_that_are_not_unicode_stay_apart(tmp_path):
    touch(tmp_path, "caf\udce8/a.wav", "caf\udce9/a.wav")
    assert [*read(tmp_path).values()] == [(r"caf\udce8",), (r"caf\udce9",)]


def test_notes_beside_class_folders_are_not_taken_for_labels(tmp_path):
    (tmp_path / "credits.csv").write_text("file,author\ndog/a.wav,me\ncat/b.wav,you\n")
    touch(tmp_path, "dog/a.wav", "cat/b.wav")
    (tmp_path / "counts.txt").write_text("12,40\n")
    assert read_dataset(tmp_path).layout == "class folders"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file_name,label\naudio/é.wav,pájaro\naudio/b.wav,dog\n", "utf-8"),
        ("sep=;\r\nFile Name;Class\r\naudio\\é.wav;pájaro\r\n;\r\nB.WAV;dog\r\n", "utf-8"),
        ("My sounds\n\nLABEL\tpath\t\npájaro\tC:\\old\\audio\\é.wav\t\n dog \tb\n", "utf-16"),
        ('"é.wav", "pájaro"\r"b.wav", "dog"', "utf-8-sig"),
        (
            "fname|target|category\ne\u0301.wav|0|pa\u0301jaro\nfname|target|category\nb|1|dog",
            "utf-8",
        ),
        ("id,take,file,label\n1,2,é.wav,pájaro\n3,4,b.wav,dog\n", "utf-8"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    touch(tmp_path, "audio/é.wav", "audio/b.wav", "audio/unlisted.wav")
    (tmp_path / "mine.csv").write_bytes(text.encode(encoding))
    expected = {"audio/é.wav": ("pájaro",), "audio/b.wav": ("dog",)}
    assert read(tmp_path) == read(tmp_path / "mine.csv") == expected


@pytest.mark.parametrize(("word", "encoding"), [("pájaro", "cp1252"), ("狗叫", "gbk")])
def test_an_old_code_page_is_refused_only_where_it_matters(tmp_path, word, encoding):
    touch(tmp_path, "a.wav", "b.wav")
    table = tmp_path / "mine.csv"
    table.write_bytes(f"file,label,note\na.wav,cat,{word}\nb.wav,dog,\n".encode(encoding))
    assert read(table) == {"a.wav": ("cat",), "b.wav": ("dog",)}
    table.write_bytes(f"file,label\na.wav,cat\nb.wav,{word}\n".encode(encoding))
    with pytest.raises(InvalidDataset, match="line 3: it is not Unicode"):
        read(table)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("file,label\na.wav,dog;rain", "dog + rain"),
        ("file,label\na.wav,dog\na.wav,rain", "dog + rain"),
        ('file,labels\na.wav,"dog, rain"', "dog + rain"),
        ('file,label\na.wav,"dog,rain"\nb.wav,dog', "dog + rain"),
        ("file,label\na.wav,\"['dog', 'Bee, wasp']\"", "Bee, wasp + dog"),
        ('file,label\na.wav,"Bee, wasp"\nb.wav,dog', "Bee, wasp"),
        ("file,label\na.wav,background\nb.wav,dog", ""),
    ],
)
def test_several_labels_a_file(tmp_path, rows, labels):
    (tmp_path / "metadata.csv").write_text(rows)
    assert read(tmp_path)["a.wav"] == (labels,)


def test_one_table_keeps_the_split_and_folds_of_its_folders(tmp_path):
    expected = {
        "data/train/a.wav": ("dog", "train", None, "yard"),
        "data/Test/b.wav": ("dog", "test", None, "yard"),
        "test/c.wav": ("test", None, None, "yard"),
        "fold2/d.wav": ("dog", None, 2, "yard"),
    }
    rows = [f"{name},{label},Yard" for name, (label, *_) in expected.items()]
    (touch(tmp_path, *expected) / "metadata.csv").write_text(
        "\n".join(["file,label,source", *rows])
    )
    assert read(tmp_path, "part", "fold", "source") == expected


def test_a_readme_is_no_table_but_a_recording_may_have_its_name(tmp_path):
    touch(tmp_path, "car/license plate.wav", "dog/a.wav", "$RECYCLE.BIN/b.wav")
    (tmp_path / "README.txt").write_text("The columns were:\nfile,label\n")
    assert read(tmp_path) == {"car/license plate.wav": ("car",), "dog/a.wav": ("dog",)}


def test_a_table_for_each_part(tmp_path):
    touch(tmp_path, "train/a.wav", "test/a.wav")
    for part in ("train", "test"):
        (tmp_path / part / "metadata.csv").write_text("file_name,label\na.wav,dog\nb.wav,\n")
    assert read(tmp_path, "part") == {
        "train/a.wav": ("dog", "train"),
        "test/a.wav": ("dog", "test"),
    }
    assert "Line 3 gives it no label" in read_dataset(tmp_path).skipped[tmp_path / "test/b.wav"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({}, "holds no labelled audio"),
        ({"metadata.csv": "file,fold,source\nx/a.wav,1,2"}, "has no header"),
        ({"a.csv": "file,label,fold\nx/a.wav,dog,first"}, "line 2: the fold 'first'"),
        ({"a.csv": "file,label,split\nx/a.wav,dog,later"}, "line 2: the split 'later'"),
        ({"a.csv": "file,label\n\na.wav,dog"}, "line 3: 'a.wav' may be"),
        ({"a.csv": "file,label\nx/a.wav," + "o" * 201}, "1 to 200 characters"),
        ({"a.csv": "file,labels\nx/a.wav,dog,rain"}, "line 2: it has more cells"),
        ({"a.csv": "file,label\n,dog"}, "line 2: it names no file"),
        ({"a.csv": 'file,label\nx/a.wav,"dog\ny/a.wav,cat\n'}, "line 2: .* quote"),
        ({"a.csv": "file,label\nx/a.wav,dog", "b.csv": "file,label\nx/a.wav,cat"}, "Both"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, tables, message):
    if tables:
        touch(tmp_path, "x/a.wav", "y/a.wav")
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InvalidDataset, match=message):
        read_dataset(tmp_path)


def test_urbansound_times_are_not_annotations(tmp_path):
    touch(tmp_path, "audio/fold3/9-1.wav", "metadata/UrbanSound8K.csv").joinpath(
        "metadata/UrbanSound8K.csv"
    ).write_text("slice_file_name,fsID,start,end,fold,classID,class\n9-1.wav,9,58.5,62.5,3,2,horn")
    expected = {"audio/fold3/9-1.wav": ("horn", 3, "9", None)}
    for path in (tmp_path, tmp_path / "metadata/UrbanSound8K.csv"):
        assert read(path, "fold", "source", "annotations") == expected


def test_tau_keeps_its_split_in_tables_with_headers(tmp_path):
    touch(tmp_path, "audio/a.wav", "audio/b.wav", "evaluation_setup/fold1_test.csv")
    header = "filename\tscene_label\tidentifier\tsource_label\n"
    a, b = "audio/a.wav\tbus\tlyon-1\ta\n", "audio/b.wav\tpark\tlyon-2\ta\n"
    (tmp_path / "meta.csv").write_text(header + a + b)
    (tmp_path / "evaluation_setup/fold1_train.csv").write_text(header + a)
    (tmp_path / "evaluation_setup/fold1_evaluate.csv").write_text(header + b)
    assert [*read(tmp_path, "part", "source").values()] == [
        ("bus", "train", "lyon-1"),
        ("park", "test", "lyon-2"),
    ]


@pytest.mark.parametrize(
    ("folder", "classes", "sources", "sizes"),
    [
        ("esc10", 10, 304, {5: 80}),
        ("esc50", 50, 1524, {5: 400}),
        ("layouts/urbansound8k", 10, 1297, {1: 873, 10: 837}),
        ("layouts/tut2018", 10, 286, {"train": 6122, "test": 2518}),
    ],
)
def test_official_datasets(real_data, folder, classes, sources, sizes):
    entries = read_dataset(real_data / folder).entries
    assert len({entry.labels for entry in entries}) == classes
    assert len({entry.source for entry in entries}) == sources
    assert sizes.items() <= Counter(entry.fold or entry.part for entry in entries).items()
