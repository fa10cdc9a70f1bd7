"""Recording and listening live, with a file as the microphone."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.api.console.conftest import MICROPHONE_HERTZ
from tests.api.console.steps import (
    LABELS,
    RATE,
    download,
    enter_key,
    finished,
    press,
)
from tests.support.browser import new_page
from tests.support.server import eventually, serve
from tests.support.sounds import read

# Keeps each microphone that the page opens, to see whether it is on.
WATCH = """() => {
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.tracks = [];
    navigator.mediaDevices.getUserMedia = async (options) => {
        await window.permission;
        const media = await open(options);
        tracks.push(...media.getTracks());
        return media;
    };
}"""


def microphones(page):
    return page.evaluate("tracks.map((track) => track.readyState)")


def pitch(data):
    samples, _ = read(data, rate=RATE)
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


def test_a_take_outlasts_a_failed_upload_and_is_then_classified_and_plays(page):
    press(page, "Record")
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:0[2-9]|0:[1-5]\d"))
    page.context.set_offline(True)
    press(page, "Stop")
    expect(finished(page).get_by_role("alert")).to_contain_text("connection")
    assert pitch(download(page, "Download")) == pytest.approx(MICROPHONE_HERTZ, abs=10)

    page.context.set_offline(False)
    press(page, "Try again")
    result = finished(page)
    expect(result.locator(".name")).to_contain_text(re.compile(r"recording_\d{8}_\d{6}.webmodd:1"))
    assert result.locator(".answer").text_content() in LABELS
    assert result.locator(".notes").text_content() == ""
    result.locator(".events button").first.click()
    eventually(
        lambda: float(page.get_by_role("slider", name="Timeline").get_attribute("aria-valuenow"))
    )


def test_live_events_are_counted_and_can_be_saved(page):
    press(page, "Listen live")
    expect(page.locator(".events li").last).to_contain_text("now")  # the tone has not ended
    press(page, "Stop")
    result = finished(page)
    expect(result.locator(".events")).not_to_contain_text("now")
    labels = result.locator(".events .tag").all_text_contents()
    assert labels
    expect(result.locator("h3")).to_contain_text(f"{len(labels)} event")
    assert len(download(page, "Audacity").splitlines()) == len(labels)
    assert pitch(download(page, "Download")) == pytest.approx(MICROPHONE_HERTZ, abs=10)


def test_leaving_the_page_stops_the_microphone_and_keeps_what_it_heard(page):
    page.evaluate(WATCH)
    press(page, "Listen live")
    expect(page.locator(".bars li").first).to_be_visible()
    assert microphones(page) == ["live"]
    page.get_by_role("link", name="Models").click()
    eventually(lambda: microphones(page) == ["ended"])
    page.get_by_role("link", name="Listen").click()
    expect(finished(page).get_by_role("button", name="CSV")).to_be_visible()

    page.evaluate("() => { permission = new Promise((resolve) => (window.allow = resolve)) }")
    press(page, "Record")
    page.get_by_role("link", name="Models").click()
    expect(page.locator("#models")).to_be_visible()
    page.evaluate("allow()")
    eventually(lambda: microphones(page) == ["ended", "ended"])


def test_a_blocked_microphone_is_explained(page):
    page.context.clear_permissions()
    page.context.grant_permissions([])
    press(page, "Record")
    expect(page.get_by_role("alert")).to_contain_text("The microphone is blocked")
    expect(page.get_by_role("button", name="Listen live")).to_be_enabled()


def test_live_results_come_while_listening_on_a_server_that_needs_a_key(browser, tmp_path):
    key = "not/a=token (at all)"
    with (
        serve(tmp_path, anonymous=False, admin_key=key) as server,
        new_page(browser, permissions=["microphone"]) as page,
    ):
        page.goto(server.url)
        press(page, "Listen live")
        expect(finished(page).get_by_role("alert")).to_contain_text("needs a key")
        finished(page).get_by_role("button", name="Enter a key").click()
        enter_key(page, f" {key} ")
        expect(page.locator("#model")).to_have_value("starter")

        press(page, "Listen live")
        expect(page.locator(".facts")).to_have_text("Listening…")
        expect(page.locator(".bars li").first).to_be_visible()
        press(page, "Stop")
        expect(finished(page).locator(".chip")).to_have_text("starter:1")
        expect(page.get_by_role("button", name="Play", exact=True)).to_be_enabled()
