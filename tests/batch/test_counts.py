import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import sounds
from tests.support.archives import record, report, run, tone_model
from tests.support.browser import chromium, new_page, overflows


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result(file, start, seconds, *events):
    listed = [{"start": n, "label": name, "start_time": at} for n, (name, at) in enumerate(events)]
    audio = {"duration": seconds} | ({"start_time": start} if start else {})
    with Path("results.json").open("a") as results:
        print(
            json.dumps({"file": file, "model": {}, "audio": audio, "events": listed}), file=results
        )


def rows(*arguments, status=0):
    return [tuple(row.values())[:5] for row in report("summarize", *arguments, status=status)]


@pytest.mark.parametrize("format", ["json", "ndjson"])
def test_none_heard_differs_from_none_recorded(format):
    record("in/north/2026-05-01/20260501_235942.wav", 36, (1, 2, "a"), (20, 21, "a"), (30, 31, "a"))
    record("in/south/Data/20260502_030000.wav", 9)
    classify = "classify", "in", *tone_model(), "--format", format
    run(*classify, "--output", "out")
    Path("printed.txt").write_text(run(*classify).stdout)
    assert (
        rows("out", "--by", "hour")
        == rows("printed.txt", "--by", "hour")
        == [
            ("north", "2026-05-01 23:00", "a", 1, 0.005),
            ("north", "2026-05-02 00:00", "a", 2, 0.005),
            ("south", "2026-05-02 03:00", "a", 0, 0.0025),
        ]
    )
    table = run("summarize", "out", "--format", "csv").stdout.splitlines()
    assert table[0] == "site,period,label,events,hours_recorded,events_per_hour"
    assert table[2] == "north,2026-05-02,a,2,0.005,400.0"
    assert "HOURS RECORDED" in run("summarize", "out").stdout


def test_a_zone_with_daylight_saving_and_one_of_half_hours():
    result("x/a.wav", "2026-10-24T23:00:00Z", 4 * 3600, ("owl", "2026-10-25T01:45:00Z"))
    in_oslo = rows("results.json", "--by", "hour", "--timezone", "europe/oslo")
    assert [(row[1][11:], *row[3:]) for row in in_oslo] == [
        ("01:00", 0, 1),
        ("02:00", 1, 2),
        ("03:00", 0, 1),
    ]
    in_india = rows("results.json", "--by", "hour", "--timezone", "Asia/Kolkata")
    assert [row[3:] for row in in_india] == [(0, 0.5), (0, 1), (0, 1), (1, 1), (0, 0.5)]


def test_no_clock_and_no_events_still_give_the_hours():
    result("x/a.wav", None, 1800)
    assert rows("results.json") == [("x", None, None, 0, 0.5)]
    result("x/b.wav", None, 1800, ("=owl", None))
    printed = run("summarize", "results.json", "--format", "csv")
    assert "x,,'=owl,1,1.0,1.0" in printed.stdout
    assert "no start time" in printed.stderr
    assert "no start time" in run("summarize", "results.json", "--format", "html").stdout


def test_results_as_other_tools_save_them_and_given_twice():
    result("x/a.wav", "2026-05-01T05:00:00", 3600, ("Owl", "2026-05-01T05:10:00"))
    document = json.loads(Path("results.json").read_text())
    Path("indented.json").write_text(json.dumps([document], indent=2), "utf-16")
    Path("other.json").write_text('{"note": 1}')
    expected = [("x", "2026-05-01", "Owl", 1, 1)]
    assert rows("indented.json") == rows(".", "--label", "owl") == expected
    Path("cut.json").write_text(json.dumps(document)[:-9])
    assert rows(".", status=1) == expected
    Path("again.json").write_text(json.dumps(document | {"events": []}))
    assert "different results for x/a.wav" in run("summarize", ".", status=1).stderr


def test_a_table_of_events_is_refused():
    Path("events.csv").write_text("file,start,end,label\na.wav,0,1,dog\n")
    for results in ("events.csv", "."):
        assert "how long each recording is" in run("summarize", results, status=1).stderr


def test_the_page_needs_nothing_else_and_keeps_text_as_text():
    label = "<script>alert(1)</script>"
    result("<b>/a.wav", "2026-05-01T05:00:00", 7200, *[(label, "2026-05-01T05:10:00")] * 4)
    result("<b>/b.wav", "2026-05-03T06:00:00", 3600, (label, "2026-05-03T06:10:00"))
    html = run("summarize", "results.json", "--format", "html").stdout
    with chromium() as browser, new_page(browser, viewport={"width": 360, "height": 700}) as page:
        asked = []
        page.on("request", asked.append)
        page.set_content(html)
        assert page.locator("h2").first.text_content() == label
        by_hour, by_date = page.locator(".rate").all()
        titles = by_hour.locator("title").all_text_contents()
        assert titles == ["05:00: 4 in 1 h", "06:00: 1 in 2 h"]
        heights = [bar.bounding_box()["height"] for bar in by_date.locator(".bar").all()]
        assert heights[0] == pytest.approx(2 * heights[1], rel=0.1)
        assert not (asked or overflows(page))


def test_clocks_with_and_without_a_zone_are_pointed_out():
    result("x/a.wav", "2026-05-01T05:00:00Z", 60)
    result("x/b.wav", "2026-05-01T07:00:00", 60)
    assert "have no zone" in run("summarize", "results.json").stderr


def test_namesakes_from_two_days_are_not_taken_for_one_recording():
    result("x/a.wav", "2026-05-01T05:00:00", 60)
    result("x/a.wav", "2026-05-02T05:00:00", 60)
    assert "different results" in run("summarize", "results.json", status=1).stderr


def test_a_triggered_recorder_counts_the_hours_that_it_listened():
    half_hour = sounds.marker(1800 * 16000 // 256)
    samples = np.concatenate([half_hour, sounds.sound(1.024, 16000), half_hour])
    Path("20260501_050000T.flac").write_bytes(sounds.written(samples, "FLAC", rate=16000))
    run("classify", "20260501_050000T.flac", *tone_model(), "--output", "out")
    assert rows("out", "--label", "a")[0][4] == pytest.approx(3601.024 / 3600, abs=1e-6)
