import sys
from collections import Counter

import pyarrow.parquet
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
        {"train/a": ("train", None), "test_tone/a": ("test_tone", None), "b/a": ("b", None)},
        {"train/a.wav": ("train", None), "background/a.wav": ("", None)},
        {"train_horn/x/a.wav": ("train_horn", None), "train_bell/x/a.wav": ("train_bell", None)},
        {"my-train/dog/a.wav": ("dog", "train"), "test_set_2/dog/a.wav": ("dog", "test")},
        {"train/audio/dog/a.wav": ("dog", "train"), "dev/audio/cat/a.wav": ("cat", "validation")},
        {"dog/train_1.wav": ("dog", "train"), "dog/a-test.wav": ("dog", "test")},
        {"dog/train_1.wav": ("dog", None), "dog/test.wav": ("dog", None), "dog/a": ("dog", None)},
        {"dog/a.wav": ("dog", None), "noise/a.wav": ("noise", None)},
        {"Bee, wasp/a.wav": ("Bee, wasp", None), "-10 dB/a.wav": ("-10 dB", None)},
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
    assert [path.name for path in read_dataset(tmp_path / "set").skipped] == ["loose.wav", "loop"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_names_that_are_not_unicode_stay_apart(tmp_path):
    touch(tmp_path, "caf\udce8/a.wav", "caf\udce9/a.wav")
    assert [*read(tmp_path).values()] == [(r"caf\udce8",), (r"caf\udce9",)]


def test_notes_beside_class_folders_are_not_taken_for_labels(tmp_path):
    (tmp_path / "credits.csv").write_text("file,author\ndog/a.wav,me\ncat/b.wav,you\n")
    touch(tmp_path, "dog/a.wav", "cat/b.wav")
    notes = {
        "counts.txt": "12,40\n",
        "labels.txt": "cat\ndog\n",
        "dog/a.txt": "",
        "cat/b.json": '{"file": "b.wav", "species": "Felis catus"}',
        "settings.json": "{ // not quite JSON",
    }
    for name, text in notes.items():
        (tmp_path / name).write_text(text)
    dataset = read_dataset(tmp_path)
    assert dataset.layout == "class folders"
    assert [path.name for path in dataset.skipped] == ["counts.txt", "credits.csv"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/a.wav", "test/b.wav"], "'test' may be a class, or a part"),
        (["train/a.wav"], "'train' may be a class"),
        (["train_audio/a.wav", "test_audio/b.wav"], "'test_audio' may be a class"),
        (["dog/a.wav", "cat/b.wav", "val/dog/c.wav"], "'val' may be a class"),
        (["dog/a.wav", "cat/b.wav", "train/dog/c.wav"], "'train' may be a class"),
        (["north/train/dog/a.wav", "south/test/dog/b.wav"], "may be 'south' or 'dog'"),
        (["north/a.wav", "south/b.wav", "labels.xlsx"], r"labels\.xlsx: .* save it as CSV"),
    ],
)
def test_folders_that_may_not_be_classes_are_named(tmp_path, names, message):
    with pytest.raises(InvalidDataset, match=message):
        read_dataset(touch(tmp_path, *names))


@pytest.mark.parametrize(
    "expected",
    [
        {"dog,rooster/a.wav": "dog + rooster", "Noise/a.wav": ""},
        {"dog/a.wav": "dog", "-Dog/a.wav": "", "other/a.wav": ""},
        {"dog/a.wav": "dog", "cat,-dog/a.wav": "cat", "-owl/a.wav": ""},
        {"dog/a.wav": "dog", "dog, cat/a.wav": "cat + dog"},
        {"Strix aluco_Tawny Owl/a.wav": "Strix aluco_Tawny Owl", "silence/a.wav": ""},
        {
            "owl/Positive/0.900_1_dawn_0.0s_3.0s.wav": "owl",
            "owl/Negative/0.300_2_dawn_6.0s_9.0s.wav": "",
        },
        {"audio/Positive/a.wav": "Positive", "audio/Negative/b.wav": "Negative"},
    ],
)
def test_birdnet_training_folders(tmp_path, expected):
    assert read(touch(tmp_path, *expected)) == {name: (each,) for name, each in expected.items()}


def test_birdnet_segments_name_their_recording(tmp_path):
    touch(tmp_path, "owl/0.912_1_night_2_3.0s_6.0s.wav", "wren/0.500_7_night_2_30.0s_33.0s.wav")
    assert {source for _, source in read(tmp_path, "source").values()} == {"night_2"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "metadata.jsonl",
            '{"file_name":"x/a.wav","label":"dog"}\n\n{"file_name":"y/b.wav","label":["cat"]}',
        ),
        ("metadata.csv", "id,sound_file_name,label\n1,x/a.wav,dog\n2,./y/b.wav,cat"),
        (
            "metadata.jsonl",
            '{"file_names":["x/a.wav"],"label":"dog"}\n{"file_names":["y/b.wav"],"label":"cat"}',
        ),
        (
            "all.json",
            '[{"audio":{"path":"a.wav"},"label":"dog"},{"audio":{"path":"b.wav"},"label":"cat"}]',
        ),
        ("meta.txt", "x/a.wav\tdog\ny/b.wav\tcat"),
    ],
)
def test_audio_folder_tables_beat_the_folders(tmp_path, name, text):
    touch(tmp_path, "x/a.wav", "y/b.wav").joinpath(name).write_text(text)
    assert read(tmp_path) == read(tmp_path / name) == {"x/a.wav": ("dog",), "y/b.wav": ("cat",)}


def test_parquet_is_read_or_says_what_it_needs(tmp_path, monkeypatch):
    touch(tmp_path, "x/a.wav", "y/b.wav")
    table = pyarrow.table({"file_name": ["x/a.wav", "y/b.wav"], "labels": [["dog", "cat"], []]})
    pyarrow.parquet.write_table(table, tmp_path / "metadata.parquet")
    assert read(tmp_path) == {"x/a.wav": ("cat + dog",), "y/b.wav": ("",)}
    packed = pyarrow.table({"audio": [{"bytes": b"RIFF", "path": "a.wav"}], "label": [0]})
    pyarrow.parquet.write_table(packed, tmp_path / "train.parquet")
    with pytest.raises(InvalidDataset, match="holds the audio itself"):
        read(tmp_path / "train.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InvalidDataset, match=r"metadata\.parquet: .*pip install pyarrow"):
        read(tmp_path)


def test_a_snapshot_of_links_is_read_where_it_lies(tmp_path):
    touch(tmp_path, "blobs/1").joinpath("blobs/2").write_text("file_name,label\na.wav,dog")
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "a.wav").symlink_to("../blobs/1")
    (snapshot / "metadata.csv").symlink_to("../blobs/2")
    assert read(snapshot) == read(snapshot / "metadata.csv") == {"a.wav": ("dog",)}


def test_a_link_to_a_class_is_not_another_class(tmp_path):
    touch(tmp_path, "dog/a.wav", "rain/b.wav").joinpath("best").symlink_to("dog")
    assert read(tmp_path) == {"dog/a.wav": ("dog",), "rain/b.wav": ("rain",)}
    assert "another name for" in read_dataset(tmp_path).skipped[tmp_path / "best"]


def test_class_folders_may_be_made_of_links_to_files(tmp_path):
    touch(tmp_path, "raw/may/a.wav", "raw/may/b.wav")
    for link in ("train/dog/a.wav", "test/dog/b.wav"):
        (tmp_path / link).parent.mkdir(parents=True)
        (tmp_path / link).symlink_to(tmp_path / "raw/may" / link[-5:])
    assert read(tmp_path) == {"train/dog/a.wav": ("dog",), "test/dog/b.wav": ("dog",)}


def test_a_loop_of_links_is_no_dataset(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InvalidDataset, match="does not exist"):
        read_dataset(tmp_path / "loop")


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
        ('file,label\na.wav,"dog,rain"', "dog + rain"),
        ('file,label\na.wav,"Bee, wasp"\nb.wav,"dog,rain"', "Bee, wasp"),
        ("filename\tevent_labels\na.wav\tDog,Speech", "Dog + Speech"),
        ("file,label\na.wav,[]\nb.wav,dog", ""),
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
        ({"metadata.jsonl": '{"file_name": "x/a.wav", "text": "Hi"}'}, "has no header"),
        ({"m.jsonl": '{"file_name": "x/a.wav", "label": "dog"}\n{"file'}, "line 2: it is not JSON"),
        ({"metadata.csv": "in_file_name,out_file_name,label\nx/a.wav,y/a.wav,dog"}, "may be those"),
        ({"a.csv": "file,label\nx/a.wav,{'dog': 1}"}, "line 2: .* is not the name of a class"),
        ({"a.csv": "file,label\nx/a.wav,0.93"}, "not the name of a class"),
        ({"a.csv": 'file,label\nx/a.wav,"[0, 1, 0]"'}, "not the name of a class"),
        ({"a.csv": "file,target\nx/a.wav,y/a.wav"}, "not the name of a class"),
        ({"a.csv": "file,label,fold\nx/a.wav,dog,first"}, "line 2: the fold 'first'"),
        ({"a.csv": "file,label,split\nx/a.wav,dog,later"}, "line 2: the split 'later'"),
        ({"a.csv": "file,label\n\na.wav,dog"}, "line 3: 'a.wav' may be"),
        ({"a.csv": "file,label\nx/a.wav," + "o" * 201}, "1 to 200 characters"),
        ({"a.csv": "file,labels\nx/a.wav,dog,rain"}, "line 2: it has more cells"),
        ({"c.csv": "file,label\n,dog"}, "line 2: it names no file"),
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


def test_tut_with_several_folds(tmp_path):
    touch(tmp_path, "audio/b1_0_10.wav", "audio/b2_0_10.wav", "evaluation_setup/fold1_test.txt")
    a, b = "audio/b1_0_10.wav\tbus", "audio/b2_0_10.wav\tpark"
    (tmp_path / "meta.txt").write_text(f"{a}\tb1\n{b}\tb2\n")
    for name, row in {"1_train": a, "1_evaluate": b, "2_train": b, "2_evaluate": a}.items():
        (tmp_path / f"evaluation_setup/fold{name}.txt").write_text(row)
    assert [*read(tmp_path, "part", "fold", "source").values()] == [
        ("bus", "train", 2, "b1"),
        ("park", "test", 1, "b2"),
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
