import pytest

from earmark.errors import InvalidDataset
from earmark_trainer.data.cut import BACKGROUND_AT_LEAST, cut
from earmark_trainer.data.layouts.dataset import Annotation
from earmark_trainer.data.layouts.read import read_dataset
from tests.support.datasets import touch

RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tAnnotation\tSpecies\t\n"


def annotations(root):
    return {entry.path.name: entry.annotations for entry in read_dataset(root).entries}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dawn.txt", "1.5\t2\towl\n\\\t100\t900\n1234.5\t1234.5\twren\n"),
        ("mine.csv", "file,start,duration,label\ndawn,1.5,0.5,owl\ndawn,1234.5,0,wren"),
        ("dawn.wav.txt", "Labels\n1,5\t2\towl\r\n1.234,5\t1\xa0234,5\twren"),
        ("labels/DAWN_labels.txt", "0:01.5;2 s;owl\n20:34.5;1,234.5;wren\n3;4;background"),
        (
            "dawn.Table.1.selections.txt",
            RAVEN + "1\tWaveform 1\t1.5\t2\towl\t\n1\tSpectrogram 1\t1.5\t2\towl\n"
            "2\tWaveform 1\t1234.5\t1234.5\twren\t\t\n",
        ),
        (
            "night.selections.txt",
            "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tCommon Name\n"
            "61.5\t62\tdawn.wav\t1.5\towl\n1294.5\t1294.5\tdawn.wav\t1234.5\twren\n",
        ),
        (
            "mine.csv",
            "file,start_ms,end_ms,label\ndawn,1500,2000,owl\ndawn,1234500,1234500,wren",
        ),
        ("dawn.ann", "1.5\t2\towl\n1234.5\t1234.5\twren"),
        ("strong.txt", "dawn.wav\t1.5\t2\towl\ndawn.wav\t1234.5\t1234.5\twren"),
        (
            "meta.txt",
            "dawn.wav\twood\t1.5\t2\towl\tm\tdawn\ndawn.wav\twood\t1234.5\t1234.5\twren\tm\tdawn",
        ),
        (
            "events.csv",
            "filename,onset,offset,event_label\ndawn,1.5,2,owl\ndawn,1234.5,1234.5,wren",
        ),
    ],
)
def test_annotations_as_tools_and_people_write_them(tmp_path, name, text):
    touch(tmp_path, "dawn.wav", name).joinpath(name).write_text(text, "utf-8")
    assert annotations(tmp_path) == {"dawn.wav": ((1.5, 2, "owl"), (1234.5, 1234.5, "wren"))}


def test_only_recordings_known_to_be_empty_are_background(tmp_path):
    touch(tmp_path, "a.wav", "b.wav", "b.txt", "c.wav", "d.wav", "background/e.wav")
    (tmp_path / "a.txt").write_text("1\t2\towl")
    (tmp_path / "a_2.txt").write_text("3\t4\tof another recording")
    (tmp_path / "c.selections.txt").write_text(f"Begin File\t{RAVEN}")
    assert annotations(tmp_path) == {
        "a.wav": ((1, 2, "owl"),),
        "b.wav": (),
        "c.wav": (),
        "e.wav": (),
    }
    assert {path.name for path in read_dataset(tmp_path).skipped} == {"a_2.txt", "d.wav"}


def test_desed_has_strong_and_weak_tables_and_files_without_events(tmp_path):
    strong = "filename\tonset\toffset\tevent_label\n"
    tables = {
        "train/weak.tsv": "filename\tevent_labels\na.wav\tDog,Speech\nb.wav\tCat",
        "train/synthetic.tsv": strong + "b.wav\t1\t2\tCat\nb.wav\t3\t4\tCat",
        "train/unlabel_in_domain.tsv": "filename\nu.wav",
        "validation/validation.tsv": strong + "c.wav\t0\t1\tDog;Cat\nd.wav\t\t\t\ne.wav",
        "validation/test_dcase2018.tsv": strong + "d.wav\t\t\t",
        "validation/validation_durations.tsv": "filename\tduration\nc.wav\t10.0",
    }
    touch(tmp_path, *(f"audio/{name}.wav" for name in "abcdeu"))
    for name, text in tables.items():
        touch(tmp_path / "metadata", name).joinpath(name).write_text(text)
    dataset = read_dataset(tmp_path)
    assert {e.path.stem: (e.labels, e.annotations, e.part) for e in dataset.entries} == {
        "a": (("Dog", "Speech"), None, "train"),
        "b": ((), ((1, 2, "Cat"), (3, 4, "Cat")), "train"),
        "c": ((), ((0, 1, "Cat"), (0, 1, "Dog")), "validation"),
        "d": ((), (), "validation"),
        "e": ((), (), "validation"),
    }
    assert tmp_path / "audio/u.wav" in dataset.skipped
    alone = read_dataset(tmp_path / "metadata/validation/validation.tsv").entries
    assert [each.path for each in alone] == [tmp_path / f"audio/{name}.wav" for name in "cde"]


def test_two_tables_of_one_recording_must_not_disagree(tmp_path):
    touch(tmp_path, "dawn.wav").joinpath("dawn.txt").write_text("1\t2\towl")
    other = tmp_path / "dawn.Table.2.selections.txt"
    other.write_text(RAVEN + "1\tSpectrogram 1\t3\t4\twren")
    assert annotations(tmp_path) == {"dawn.wav": ((1, 2, "owl"), (3, 4, "wren"))}
    other.write_text(RAVEN + "1\tSpectrogram 1\t1.0001\t2\towl")
    assert len(annotations(tmp_path)["dawn.wav"]) == 1
    for text in (
        RAVEN + "1\tSpectrogram 1\t3\t4\towl",
        "start,end,label,probability\n3,4,rain,0.9",
    ):
        other.write_text(text)
        with pytest.raises(InvalidDataset, match=r"Both .*selections\.txt and .*dawn\.txt label"):
            annotations(tmp_path)


def test_a_models_results_do_not_replace_class_folders(tmp_path):
    touch(tmp_path, "dog/a.wav", "rain/b.wav")
    table = tmp_path / "events.csv"
    table.write_text("file,start,end,label,probability\na.wav,0,1,rain,0.6\nb.wav,0,1,rain,0.9")
    with pytest.raises(InvalidDataset, match=r"names of its folders.* or the events in"):
        read_dataset(tmp_path)
    assert annotations(table)["a.wav"] == ((0, 1, "rain"),)


def test_annotated_recordings_keep_their_own_split(tmp_path):
    touch(tmp_path, "a.wav", "b.wav", "val/c.wav", "test_1.wav")
    tables = {"train.csv": "a", "test.csv": "b", "more.csv": "c", "test_1.selections.txt": "test_1"}
    for name, recording in tables.items():
        (tmp_path / name).write_text(f"file,start,end,label\n{recording},1,2,owl")
    parts = {entry.path.stem: entry.part for entry in read_dataset(tmp_path).entries}
    assert parts == {"a": "train", "b": "test", "c": "validation", "test_1": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NaN\t2\towl\n3\t4\towl", "line 1: the start 'NaN' is not a time"),
        ("1\t2\towl\n\n4\t3\towl", "line 3: it ends at 3 s"),
        ("1\t2\towl\n3\t4\t", "line 2: it has no label"),
        ("1.5\t2\towl\n1,234\t1300\towl", "line 2: '1,234' is ambiguous"),
        ("1,5\t2,125\towl\n999\t1.234\towl", "line 2: '1.234' is ambiguous"),
        ('1\t2\t"owl\n3\t4\twren', "line 1: .* quote"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    touch(tmp_path, "dawn.wav").joinpath("dawn.txt").write_text(text)
    with pytest.raises(InvalidDataset, match=message):
        read_dataset(tmp_path)


def test_clips_get_the_labels_of_what_they_hold():
    events = [
        Annotation(3.9, 8, "rain"),
        Annotation(6.2, 6.2, "click"),
        Annotation(12.9, 13, "owl"),
    ]
    assert cut(events, 130, rate=10, frame=20) == [
        (0, 39, ()),
        (35, 20, ("rain",)),
        (52, 20, ("click", "rain")),
        (80, 30, ()),
        (110, 20, ("owl",)),
    ]


def test_hours_of_background_do_not_drown_an_event():
    clips = cut([Annotation(5, 6, "owl")], 36_000 * 10, rate=10, frame=20)
    quiet = [clip.start for clip in clips if not clip.labels]
    assert len(quiet) == BACKGROUND_AT_LEAST
    assert quiet[-1] > 35_990 * 10


def test_a_recording_shorter_than_a_frame_is_one_clip():
    assert cut([Annotation(0.1, 9, "owl")], 7, rate=10, frame=20) == [(0, 7, ("owl",))]
