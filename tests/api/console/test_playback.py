"""What is heard, and where the playhead stops."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.api.console.steps import (
    BURSTS,
    RATE,
    answer,
    audio_file,
    classify,
    expect_stop_at,
    press,
)
from tests.support.server import eventually
from tests.support.sounds import bare_mp3, encoded, id3

SECONDS, HERTZ_A_SECOND, LOWEST_HERTZ = 100, 50, 500

# Keeps a copy of all that the page's <audio> elements play.
OVERHEAR = """async () => {
    const context = new AudioContext({ sampleRate: 16000 });
    await context.audioWorklet.addModule("console/capture.js");
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
    window.played = [];
    const hasBegun = (sample) => played.length || Math.abs(sample) > 1e-3;
    capture.port.onmessage = ({ data }) => data.forEach((x) => hasBegun(x) && played.push(x));
    window.Audio = class extends Audio {
        constructor() {
            super();
            context.createMediaElementSource(this).connect(capture);
        }
    };
}"""


@pytest.fixture(scope="module")
def sweep():
    """Its pitch tells the time. Pauses part it into events, and noise makes its bit rate vary."""
    time = np.arange(SECONDS * RATE) / RATE
    tone = np.sin(2 * np.pi * (LOWEST_HERTZ + HERTZ_A_SECOND * time / 2) * time)
    hiss = np.random.default_rng(0).standard_normal(len(time)) * (time < 15)
    return ((tone / 3 + hiss / 8) * (time % 20 < 17)).astype(np.float32)


def first_heard(page):
    """The moment of the sweep at which the sound began."""
    count = RATE // 4
    eventually(lambda: page.evaluate("played.length") >= count)
    samples = page.evaluate(f"played.slice(0, {count})")
    hertz = np.abs(np.fft.rfft(samples, RATE)).argmax()
    return (hertz - LOWEST_HERTZ) / HERTZ_A_SECOND - count / RATE / 2


VARIABLE = {"flags": "+qscale", "global_quality": "236", "compression_level": "9"}


def test_an_event_of_a_long_vbr_mp3_plays_its_own_sound(page, server, sweep):
    picture = id3(b"\xff\xfb\x90" * 40_000)  # it looks like packets
    hiss = np.random.default_rng(0).standard_normal(400 * RATE, np.float32) / 8
    data = picture + encoded(np.concatenate([sweep, hiss]), "mp3", "libmp3lame", RATE, **VARIABLE)
    file = {**audio_file(name="sweep.mp3"), "buffer": data}
    events = answer(server, file, model="odd")["events"][:24]
    long = [event for event in events if event["start"] + 1 < event["end"] < SECONDS]
    assert long[-1]["start"] > 30
    page.evaluate(OVERHEAR)
    classify(page, file).locator(".events button").nth(events.index(long[-1])).click()
    assert first_heard(page) == pytest.approx(long[-1]["start"], abs=0.5)


FORMATS = {
    "mp3": lambda samples: bare_mp3(samples, RATE, **VARIABLE),
    "aac": lambda samples: encoded(samples, "adts", "aac", RATE, aac_coder="fast"),
    "container": lambda samples: encoded(samples, "matroska", "libmp3lame", RATE, **VARIABLE),
}


@pytest.mark.parametrize("format", FORMATS)
def test_a_click_plays_the_sound_that_is_drawn_there(page, sweep, format):
    page.evaluate(OVERHEAR)
    classify(page, {**audio_file(name="sweep"), "buffer": FORMATS[format](sweep)})
    timeline = page.get_by_role("slider", name="Timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] * 0.9, "y": 40})
    assert first_heard(page) == pytest.approx(0.9 * SECONDS, abs=0.5)


def test_an_mp3_plays_from_its_last_moment_and_then_from_its_start(page):
    result = classify(page, {**audio_file(), "buffer": bare_mp3(BURSTS.astype(np.float32), RATE)})
    timeline = page.get_by_role("slider", name="Timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] - 1, "y": 40})
    expect(timeline).to_have_attribute("aria-valuenow", timeline.get_attribute("aria-valuemax"))
    press(page, "Play")
    expect(result.get_by_role("button", name="Pause")).to_be_visible()


def test_an_event_plays_to_its_end_from_the_list_or_its_track(page, server):
    events = answer(server, audio_file(), model="odd")["events"]
    first, *_, last = sorted(events, key=lambda event: event["start"])
    result = classify(page, audio_file())
    result.locator(".events button").first.press("Enter")
    expect_stop_at(page, first["end"])

    track = result.locator(".tracks li", has_text=last["label"]).bounding_box()
    timeline = page.get_by_role("slider", name="Timeline").bounding_box()
    across = timeline["width"] * (last["start"] + last["end"]) / 2 / 4
    page.mouse.click(timeline["x"] + across, track["y"] + track["height"] / 2)
    expect_stop_at(page, last["end"])

    for key in ("Home", "n"):
        page.get_by_role("slider", name="Timeline").press(key)
    expect_stop_at(page, first["end"])


def test_the_playhead_reaches_the_end_although_no_repaint_falls_there(page):
    classify(page, audio_file())
    page.evaluate("() => { requestAnimationFrame = (paint) => setTimeout(paint, 700) }")
    for key in ("End", "PageUp", " "):
        page.get_by_role("slider", name="Timeline").press(key)
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    expect_stop_at(page, 4)


def test_a_format_that_the_browser_cannot_play_lacks_only_the_sound(page):
    result = classify(page, audio_file(name="bursts.au", format="AU"))
    expect(result.get_by_text("cannot play this format")).to_be_visible()
    expect(result.get_by_role("button", name="Play", exact=True)).to_be_disabled()
    expect(result.locator(".events li").first).to_be_visible()
