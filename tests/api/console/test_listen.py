"""Classifying files on the first page."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from benchmarks.bundles import noise
from tests.api.console.steps import (
    BURSTS,
    RATE,
    answer,
    audio_file,
    classify,
    download,
    drop,
    enter_key,
    expect_stop_at,
    held_back,
    press,
)
from tests.support.browser import cut_off, new_page, overflows
from tests.support.server import ADMIN_KEY

FORMATS = {"CSV": "csv", "Raven": "raven", "Audacity": "audacity"}


def test_its_files_come_with_a_strict_policy_and_nothing_else_is_served(server):
    policy = server.client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert server.client.get("/console/__init__.py").json()["code"] == "not_found"


def test_a_file_shows_the_servers_answer_with_names_as_text(page, server):
    file = audio_file(name="<img src=y> & co.wav")
    expected, result = answer(server, file, model="odd"), classify(page, file)
    expect(result.locator(".name")).to_contain_text(file["name"] + "odd:1")
    expect(result.locator(".answer")).to_have_text(expected["label"])
    expect(result.locator(".bars li")).to_have_text(
        [f"{label}{p:.0%}" for label, p in expected["probabilities"].items()]
    )
    events = sorted(expected["events"], key=lambda event: event["start"])
    assert len(events) >= 2
    expect(result.locator(".events .tag")).to_have_text([event["label"] for event in events])
    assert result.locator("img").count() == 0


def test_save_as_gives_the_servers_tables_with_no_second_upload(page, server):
    with soundfile.SoundFile(data := io.BytesIO(), "w", RATE, 1, format="WAV") as wav:
        wav.comment = "Recorded at 05:30:00 01/05/2026 (UTC+1) by AudioMoth 24F3190361DA5B6D"
        wav.write(BURSTS)
    file = {**audio_file(), "buffer": data.getvalue()}
    assert "start_time" in answer(server, file)["audio"]
    classify(page, file)
    page.context.set_offline(True)
    for title, format in FORMATS.items():
        query = {"model": "odd", "format": format}
        table = server.client.post("/classify", params=query, content=file["buffer"])
        assert download(page, title) == table.content


def test_events_follow_the_threshold_and_are_saved_as_shown(page, server):
    def expect_events(**query):
        events = answer(server, file, model="odd", **query)["events"]
        expect(result.locator(".events .tag")).to_have_text([event["label"] for event in events])
        return events

    file = audio_file(np.concatenate([noise(RATE, seed) for seed in range(8)]))
    result, slider = classify(page, file), page.get_by_label("Threshold")
    usual = expect_events()
    slider.fill("0.02")
    many = expect_events(threshold=0.02)
    assert len(many) > len(usual)
    table = server.client.post(
        "/classify?model=odd&format=csv&threshold=0.02", content=file["buffer"]
    )
    assert download(page, "CSV") == table.content

    with held_back(page, "**/classify?*"):
        box = slider.bounding_box()
        page.mouse.move(box["x"] + 8, box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"], box["y"], steps=5)
        sure = [event["label"] for event in many if event["probability"] >= 0.99]
        assert len(sure) < len(many)
        expect(result.locator(".events .tag")).to_have_text(sure)
        page.mouse.up()
    expect(result.locator(".threshold").get_by_role("status")).to_be_empty()
    expect_events(threshold=0.99)
    press(page, "Reset")
    expect_events()


def test_a_file_that_has_gone_is_not_blamed_on_the_connection(page, tmp_path):
    soundfile.write(path := tmp_path / "gone.wav", BURSTS, RATE)
    result = classify(page, path)
    path.unlink()
    page.get_by_label("Threshold").fill("0.1")
    expect(result.get_by_role("alert")).to_contain_text("gone.wav has moved or changed")


def test_the_waveform_is_drawn_where_the_sound_is(page):
    heights = (
        classify(page, audio_file(np.sign(BURSTS) / 2))
        .locator("canvas")
        .evaluate(
            """(canvas) => [0.1, 0.35, 0.6, 0.85].map((share) => canvas.getContext("2d")
            .getImageData(share * canvas.width, 0, 30, 80).data
            .filter((value, index) => index % 4 === 3 && value > 200).length)"""
        )
    )
    assert [height > 50 for height in heights] == [False, True, False, True]


def test_the_spectrogram_shows_each_tone_at_its_time_and_pitch(page, server):
    time = np.arange(2 * RATE) / RATE
    tones = np.concatenate([np.sin(2 * np.pi * hertz * time) / 2 for hertz in (500, 5000)])
    early, late = (
        classify(page, audio_file(tones))
        .locator("canvas")
        .evaluate(
            """(canvas) => [0.3, 0.8].map((share) => {
                const pen = canvas.getContext("2d");
                const { data } = pen.getImageData(share * canvas.width, 80, 1, 128);
                const opacities = data.filter((_, index) => index % 4 === 3);
                return 1 - opacities.indexOf(Math.max(...opacities)) / 128;
            })"""
        )
    )
    path = "/classify?model=odd&format=ndjson&waveform=true"
    line = next(server.client.post(path, content=audio_file()["buffer"]).iter_lines())
    edges = json.loads(line)["spectrum"]["bands"]
    heights = np.interp([500, 5000], edges, np.linspace(0, 1, len(edges)))
    assert [early, late] == pytest.approx(heights, abs=0.03)


def test_no_class_stands_out_for_a_sound_that_is_refused(page, server):
    file = audio_file(np.sin(2 * np.pi * 1000 * np.arange(3 * RATE) / RATE) / 4)
    expected = answer(server, file)
    assert expected["label"] is None
    page.select_option("#model", "starter")
    result = classify(page, file)
    expect(result.locator(".answer")).to_have_text("None of its classes")
    expect(result.locator(".bars li").first).to_have_text(f"unknown{expected['unknown']:.0%}")
    expect(result.locator(".tracks li").last).to_have_text("unknown")
    expect(result.locator(".readout")).to_contain_text("0:00.0 · unknown")


def test_dropped_files_are_all_classified_and_again_when_the_model_changes(page):
    good, bad = audio_file(noise(4000), "good"), {"name": "bad", "buffer": b"Not audio."}
    drop(page, good, bad, good)
    expect(page.locator(".name .chip:visible")).to_have_text(["odd:1"] * 2)
    expect(page.locator(".name bdi")).to_have_text(["good", "bad", "good"])
    expect(page.get_by_role("alert")).to_have_count(1)
    page.select_option("#model", "starter")
    expect(page.locator(".name .chip:visible")).to_have_text(["starter:1"] * 2)

    drop(page, *[bad] * 21)
    expect(page.get_by_text("the first 20 of 21 files")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(20)


def test_silence_bad_files_and_a_lost_server_are_explained(page, server):
    expect(classify(page, audio_file(np.zeros(1))).locator(".answer")).to_have_text("Silence")

    text = {**audio_file(), "buffer": b"Not audio at all. " * 100}
    expect(classify(page, text).get_by_role("alert")).to_have_text(answer(server, text)["detail"])

    cut = {**audio_file(), "buffer": audio_file()["buffer"][:-20_000]}
    expect(classify(page, cut).locator(".notes .note")).to_have_text(
        answer(server, cut)["warnings"]
    )

    page.context.set_offline(True)
    expect(classify(page, audio_file()).get_by_role("alert")).to_contain_text("connection")


def test_an_hour_takes_little_memory_and_can_be_searched_by_keyboard(page, tmp_path):
    with soundfile.SoundFile(tmp_path / "hour.flac", "w", 8000, 1) as hour:
        for _ in range(120):
            hour.write(np.concatenate([np.zeros(29 * 8000), noise(8000)]))
    result = classify(page, tmp_path / "hour.flac")
    expect(result.locator(".facts")).to_contain_text("1:00:00.0")
    devtools = page.context.new_cdp_session(page)
    devtools.send("HeapProfiler.collectGarbage")
    heap = devtools.send("Runtime.getHeapUsage")
    assert heap["usedSize"] + heap.get("backingStorageSize", 0) < 20e6
    expect(result.locator(".events li")).to_have_count(24)
    press(page, "Show more events")
    expect(result.locator(".events li")).to_have_count(96)

    for key in ("End", "+", "+", "PageUp"):  # back by half of a quarter of the hour
        page.get_by_role("slider", name="Timeline").press(key)
    expect_stop_at(page, 3150)


def test_levels_past_their_memory_bound_lose_detail_but_keep_their_times(page):
    size, duration, seconds = page.evaluate(
        """async () => {
            const series = new (await import("./console/series.js")).Series(Uint8Array, 2, 1024);
            for (let row = 0; row < 10_001; row++) series.append([[0, row === 7000 ? 9 : 1]], 0.01);
            const loud = Math.floor(series.values.indexOf(9) / 2);
            const seconds = [loud, loud + 1].map((row) => row * series.step);
            return [series.values.length, series.duration, seconds];
        }"""
    )
    assert (size, duration) == (1024, pytest.approx(100.01))
    assert 69.5 < seconds[0] <= 70 < seconds[1] < 70.5


@pytest.mark.parametrize("width", [320, 840])
def test_labels_and_tables_are_whole_on_a_narrow_screen(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    classify(page, audio_file(name="w" * 200))
    assert not overflows(page)
    assert cut_off(page) == []
    press(page, "Key")
    enter_key(page, ADMIN_KEY)
    expect(page.locator("#key-button")).to_have_text("Key set")
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="odd").click()
    expect(page.locator("#history")).to_contain_text("Published version 1")
    page.locator("#versions summary").click()
    assert not overflows(page)
    assert cut_off(page) == []


def test_the_page_follows_a_dark_colour_scheme(page):
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_the_example_in_the_docs_works_from_another_origin(browser, server):
    manual = Path(__file__).parents[3].joinpath("docs/console.md").read_text()
    [example] = re.findall(r"```js\n(.*?)```", manual, re.DOTALL)
    with new_page(browser) as page:
        page.goto(f"http://localhost:{server.port}/healthz")
        code = example.replace("http://127.0.0.1:8000", server.url)
        with page.expect_console_message(lambda said: said.type == "log") as logged:
            page.evaluate(
                f"async (bytes) => {{ const file = new Blob([new Uint8Array(bytes)]); {code} }}",
                list(audio_file()["buffer"]),
            )
        label, probabilities = (argument.json_value() for argument in logged.value.args)
        expected = answer(server, audio_file())
        assert (label, probabilities) == (expected["label"], expected["probabilities"])


def test_a_start_time_in_the_name_gives_clock_times(page):
    classify(page, audio_file(name="20260501_053000.wav"))
    assert b",2026-05-01T05:30:0" in download(page, "CSV")
