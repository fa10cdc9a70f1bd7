"""The console in real Chromium, against a real server."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from benchmarks.bundles import make_bundle, noise
from earmark.model import archive
from earmark_trainer.report import render_report
from tests.support.browser import chromium, new_page, overflows
from tests.support.server import ADMIN, ADMIN_KEY, eventually, serve

RATE = 16_000
LABELS = ("<img src=x onerror=alert(1)>", "constructor", "犬の鳴き声" + "w" * 150)
BURSTS = np.concatenate([part for n in (0, 1) for part in (np.zeros(RATE), noise(RATE, n))])
PHONE = {"width": 360, "height": 700}


def audio_file(samples=BURSTS, name="bursts.wav", format="WAV"):
    data = io.BytesIO()
    soundfile.write(data, samples, RATE, format=format)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data.getvalue()}


def publish(server, name, *bundles):
    for bundle in bundles:
        path, data = f"/admin/models/{name}/versions", archive.pack(bundle)
        server.client.post(path, content=data, headers=ADMIN).raise_for_status()


def answer(server, file, **query):
    return server.client.post("/classify", params=query, content=file["buffer"]).json()


@pytest.fixture(scope="module")
def bundle():
    return make_bundle(labels=LABELS, overlap=0, temperature=0.2, metrics={"accuracy": 0.875})


@pytest.fixture(scope="module")
def server(tmp_path_factory, bundle):
    with serve(tmp_path_factory.mktemp("console"), cors_origins="*") as server:
        publish(server, "odd", bundle)
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    heard = tmp_path_factory.mktemp("microphone") / "heard.wav"
    soundfile.write(heard, noise(5 * RATE), RATE)
    fake = ("--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={heard}")
    with chromium(*fake) as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    with new_page(browser, permissions=["microphone"]) as page:
        page.goto(server.url)
        page.select_option("#model", "odd")
        yield page


def classify(page, file):
    page.set_input_files("#file", file)
    return finished(page)


def finished(page):
    result = page.locator("#results .result")
    expect(result).to_have_attribute("aria-busy", "false")
    return result


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def enter_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def expect_stop_at(page, seconds):
    timeline = page.get_by_role("slider").first
    expect(timeline).to_have_attribute("aria-valuenow", f"{seconds:g}")


def test_its_files_come_with_a_strict_policy_and_nothing_else_is_served(server):
    policy = server.client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert server.client.get("/console/__init__.py").json()["code"] == "not_found"


def test_a_file_shows_the_servers_answer_with_names_as_text(page, server):
    file = audio_file(name="<img src=y> & co.wav")
    expected, result = answer(server, file, model="odd"), classify(page, file)
    expect(result.locator(".name")).to_have_text(file["name"] + "odd:1")
    expect(result.locator(".answer")).to_have_text(expected["label"])
    expect(result.locator(".bars li")).to_have_text(
        [f"{label}{p:.0%}" for label, p in expected["probabilities"].items()]
    )
    events = sorted(expected["events"], key=lambda event: event["start"])
    assert len(events) >= 2
    expect(result.locator(".events .tag")).to_have_text([event["label"] for event in events])
    assert result.locator("img").count() == 0

    with page.expect_download() as saved:
        press(page, "CSV")
    table = server.client.post("/classify?model=odd&format=csv", content=file["buffer"])
    assert saved.value.path().read_bytes() == table.content


def test_the_waveform_is_drawn_where_the_sound_is(page):
    heights = (
        classify(page, audio_file(np.sign(BURSTS) / 2))
        .locator("canvas")
        .evaluate(
            """(canvas) => [0.1, 0.35, 0.6, 0.85].map((share) => canvas.getContext("2d")
            .getImageData(share * canvas.width, 0, 30, 100).data
            .filter((value, index) => index % 4 === 3 && value > 200).length)"""
        )
    )
    assert [height > 50 for height in heights] == [False, True, False, True]


def test_an_event_plays_to_its_end_from_the_list_or_its_lane(page, server):
    events = answer(server, audio_file(), model="odd")["events"]
    first, *_, last = sorted(events, key=lambda event: event["start"])
    result = classify(page, audio_file())
    result.locator(".events button").first.press("Enter")
    expect_stop_at(page, first["end"])

    track = result.locator(".tracks li", has_text=last["label"]).bounding_box()
    timeline = page.get_by_role("slider").bounding_box()
    across = timeline["width"] * (last["start"] + last["end"]) / 2 / 4
    page.mouse.click(timeline["x"] + across, track["y"] + track["height"] / 2)
    expect_stop_at(page, last["end"])

    for key in ("Home", "n"):
        page.get_by_role("slider").press(key)
    expect_stop_at(page, first["end"])


def test_the_playhead_reaches_the_end_although_no_repaint_falls_there(page):
    result = classify(page, audio_file())
    page.evaluate("() => { requestAnimationFrame = (paint) => setTimeout(paint, 700) }")
    result.locator(".events button").last.press("Enter")
    expect_stop_at(page, 4)


def test_a_dropped_file_is_classified_again_when_the_model_changes(page):
    dropped = page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "dropped"));
            return transfer;
        }""",
        list(audio_file(noise(4000))["buffer"]),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.locator(".name")).to_have_text("droppedodd:1")
    page.select_option("#model", "starter")
    expect(page.locator(".name")).to_have_text("droppedstarter:1")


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


def test_a_format_that_the_browser_cannot_play_lacks_only_the_sound(page):
    result = classify(page, audio_file(name="bursts.au", format="AU"))
    expect(result.get_by_text("cannot play this format")).to_be_visible()
    expect(result.get_by_role("button", name="Play", exact=True)).to_be_disabled()
    expect(result.locator(".events li").first).to_be_visible()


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
        page.get_by_role("slider").press(key)
    expect_stop_at(page, 3150)


def test_a_recording_made_by_the_browser_is_classified_and_plays(page):
    press(page, "Record")
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:0[2-9]|0:[1-5]\d"))
    press(page, "Stop")
    result = finished(page)
    expect(result.locator(".name")).to_have_text("Recordingodd:1")
    assert result.locator(".answer").text_content() in LABELS
    assert result.locator(".notes").text_content() == ""
    result.locator(".events button").first.click()
    eventually(lambda: float(page.get_by_role("slider").get_attribute("aria-valuenow")))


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
        expect(finished(page).locator(".name")).to_have_text("Microphonestarter:1")
        expect(page.get_by_role("button", name="Play", exact=True)).to_be_enabled()


def test_a_refused_promotion_can_be_forced_and_rolled_back(page, server, bundle):
    def production():
        return server.client.get("/models/moved").json()["aliases"]["production"]

    publish(server, "moved", bundle, make_bundle())
    page.goto(f"{server.url}/#models/moved")
    expect(page.locator("#versions tbody tr").last).to_contain_text("1production87.5%")
    dialog = page.locator("#alias-dialog")
    press(page, "Promote moved:2")
    dialog.get_by_label("Reason").fill("<b>new</b> classes")
    press(page, "Promote")
    expect(dialog.get_by_role("alert")).to_contain_text("admin key")
    press(page, "Enter a key")
    enter_key(page, ADMIN_KEY)
    press(page, "Promote")
    expect(dialog.get_by_role("alert")).to_contain_text("drops labels")
    assert production() == 1

    press(page, "Promote anyway")
    expect(page.locator("#versions tbody tr").first).to_contain_text("2production")
    expect(page.get_by_label("Promote moved:2").first).to_be_focused()
    latest = page.locator("#history tbody tr").first
    expect(latest).to_contain_text("Moved production from version 1 to version 2 forced")
    expect(latest).to_contain_text("<b>new</b> classes")
    assert production() == 2

    press(page, "Roll back")
    dialog.get_by_label("Alias").press("Enter")
    expect(latest).to_contain_text("Rolled production back from version 2 to version 1")
    assert production() == 1

    press(page, "Promote moved:1")
    elsewhere = {"version": 2, "force": True}
    server.client.post("/admin/models/moved/promote", json=elsewhere, headers=ADMIN)
    press(page, "Promote")
    expect(dialog.get_by_role("alert")).to_be_visible()
    expect(dialog.get_by_text("Promote anyway")).to_be_hidden()
    assert production() == 2


def test_two_versions_are_compared_on_one_file(page, server, bundle):
    publish(server, "pair", bundle, make_bundle(seed=1))
    page.goto(f"{server.url}/#models/pair")
    expect(page.locator("#second")).to_have_value("pair:2")
    page.set_input_files("#compare-file", audio_file())
    expect(page.locator("#compared .chip")).to_have_text(["pair:1", "pair:2"])
    labels = [answer(server, audio_file(), model=f"pair:{n}")["label"] for n in (1, 2)]
    expect(page.locator("#compared .answer")).to_have_text(labels)
    page.get_by_role("slider").last.press("End")
    expect_stop_at(page, 4)


def test_a_report_keeps_its_styles_but_runs_and_fetches_nothing(browser, server, bundle):
    report = render_report(bundle.manifest.model_copy(update={"metrics": {}}), bundle.tensors)
    intruder = """<img id=stray src=/healthz?stray onerror="this.id='ran'">"""
    publish(server, "reported", replace(bundle, report=report + intruder))
    with browser.new_page() as page:  # here the policy is meant to block something
        page.goto(f"{server.url}/#models/reported")
        with page.expect_event("requestfailed", lambda request: "stray" in request.url) as blocked:
            press(page, "Report reported:1")
        assert blocked.value.failure == "csp"
        frame = page.frame_locator("iframe")
        expect(frame.get_by_role("heading", name="Training report")).to_have_css(
            "font-weight", "600"
        )
        expect(frame.locator("#stray")).to_be_attached()
        with page.expect_download() as saved:
            press(page, "Save")
        assert saved.value.path().read_text() == report + intruder


def test_both_pages_fit_a_phone_in_light_and_dark(page):
    page.set_viewport_size(PHONE)
    classify(page, audio_file(name="w" * 200))
    assert not overflows(page)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="odd").click()
    expect(page.locator("#model-name")).to_have_text("odd")
    page.locator("summary").click()
    assert not overflows(page)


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
