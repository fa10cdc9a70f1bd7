from earmark.audio.folders import walk
from tests.support.datasets import touch


def walked(folder):
    return [path.relative_to(folder).as_posix() for path in walk(folder)]


def test_each_recording_is_given_once_under_its_real_name(tmp_path):
    touch(tmp_path, "may/night/a.wav", "may/b.wav")
    (tmp_path / "latest").symlink_to("may/night")
    (tmp_path / "best.wav").symlink_to("may/b.wav")
    (tmp_path / "may/night/up").symlink_to(tmp_path)
    assert walked(tmp_path) == ["may/b.wav", "may/night/a.wav"]


def test_what_lies_outside_or_is_hidden_is_given_once_under_a_link(tmp_path):
    touch(tmp_path, "card/deep/a.wav", "set/.store/1")
    folder = tmp_path / "set"
    for name, target in {"a": "../card/deep", "b": "../card", "c.wav": ".store/1"}.items():
        (folder / name).symlink_to(target)
    assert walked(folder) == ["a/a.wav", "c.wav"]


def test_links_that_multiply_are_walked_once(tmp_path):
    for level in range(40):
        touch(tmp_path, f"{level}/a.wav")
        for name in "xy":
            (tmp_path / f"{level}/{name}").symlink_to(f"../{(level + 1) % 40}")
    assert len(walk(tmp_path)) == 40
