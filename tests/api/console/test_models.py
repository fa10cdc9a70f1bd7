"""The models page, its dialogs, and the key."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchmarks.bundles import make_bundle, noise
from earmark.registry.clips import Clip, ClipSet
from earmark.registry.registry import Registry
from earmark.settings import Settings
from earmark_trainer.report import render_report
from tests.api.console.steps import (
    LABELS,
    RATE,
    answer,
    audio_file,
    enter_key,
    expect_stop_at,
    held_back,
    press,
    publish,
)
from tests.support.clients import CLIP
from tests.support.server import ADMIN, ADMIN_KEY, eventually
from tests.support.sounds import written
from tests.support.tones import tone, tone_bundle


@pytest.fixture
def admin(page):
    page.evaluate("(key) => sessionStorage.setItem('earmark.key', key)", ADMIN_KEY)
    return page


@pytest.fixture
def name(request, server, bundle):
    """A model of the test's own, with three versions. The first is `production`."""
    name = request.node.name[5:40]
    publish(server, name, *(replace(bundle, report=f"<h1>Report {n}</h1>") for n in (1, 2, 3)))
    return name


def visit(page, server, name):
    page.goto(f"{server.url}/#models/{name}")
    expect(page.locator("#model-name")).to_have_text(name)
    return page.locator("#alias-dialog")


def aliases(server, name):
    return server.client.get(f"/models/{name}").json()["aliases"]


def promote(server, name, version):
    path = f"/admin/models/{name}/promote"
    server.client.post(path, json={"version": version}, headers=ADMIN).raise_for_status()


def start_canary(server, name, version, share):
    path, body = f"/admin/models/{name}/canary", {"version": version, "share": share}
    server.client.put(path, json=body, headers=ADMIN).raise_for_status()


def test_a_refused_promotion_can_be_forced(page, server, bundle):
    publish(server, "moved", bundle, make_bundle())
    dialog = visit(page, server, "moved")
    expect(page.locator("#versions tbody tr").last).to_contain_text("1production87.5%")
    press(page, "Promote moved:2")
    dialog.get_by_label("Reason").fill("<b>new</b> classes")
    expect(dialog.get_by_role("alert")).to_contain_text("admin key")
    press(page, "Enter a key")
    enter_key(page, ADMIN_KEY)
    expect(dialog.get_by_role("alert")).to_contain_text("drops labels")
    with page.expect_response("**/promote") as refusal:
        press(page, "Promote")
    assert refusal.value.status == 409
    expect(dialog.get_by_role("button", name="Cancel")).to_be_enabled()

    press(page, "Promote anyway")
    expect(page.locator("#versions tbody tr").first).to_contain_text("2production")
    expect(page.get_by_label("Promote moved:2").first).to_be_focused()
    latest = page.locator("#history tbody tr").first
    expect(latest).to_contain_text("Moved production from version 1 to version 2 forced")
    expect(latest).to_contain_text("<b>new</b> classes")
    assert aliases(server, "moved") == {"production": 2}


def test_a_promotion_shows_its_comparison_and_the_candidates_warnings(admin, server, bundle):
    clips = [Clip(noise(RATE // 2, n), (LABELS[0],), digest=n, source=n) for n in range(8)]
    metrics = {"accuracy": 1.0, "warnings": ["Only <b>two</b> clips were held out."]}
    warned = replace(bundle, manifest=bundle.manifest.model_copy(update={"metrics": metrics}))
    publish(server, "scored", bundle, warned)
    with Registry.open(Settings(home=server.home)) as registry:
        stored = ClipSet.gather(clips, RATE, held_out=True)
        registry.publish("scored", bundle, actor="test", check=lambda *_: None, clips=stored)
    eventually(lambda: len(server.client.get("/models/scored").json()["versions"]) == 3)

    dialog = visit(admin, server, "scored")
    expect(admin.locator("#versions tbody tr").nth(1)).to_contain_text("100.0%1 warningOnly <b>")
    press(admin, "Promote scored:2")
    expect(dialog).to_contain_text("scored:2 was not compared")
    expect(dialog).to_contain_text(metrics["warnings"][0])
    press(admin, "Cancel")

    plan = server.client.get("/admin/models/scored/promote?version=3", headers=ADMIN).json()
    [score] = plan["comparison"]["scores"]
    row = f"8 clips of version 3{score['current']:.1%}{score['candidate']:.1%}"
    press(admin, "Promote scored:3")
    expect(dialog.locator("tbody tr")).to_have_text(row)
    press(admin, "Promote")
    admin.locator("#history").get_by_text("Compared", exact=True).click()
    expect(admin.locator("#history details[open]")).to_contain_text(row)


def test_a_rollback_names_the_version_that_will_serve(admin, server, name):
    dialog = visit(admin, server, name)
    press(admin, "Roll back")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing before")
    expect(dialog.get_by_role("button", name="Roll back")).to_be_disabled()
    press(admin, "Cancel")

    promote(server, name, 3)
    press(admin, "Roll back")
    expect(dialog).to_contain_text("production goes back from version 3 to version 1.")
    dialog.get_by_label("Alias", exact=True).press("Enter")
    expect(admin.locator("#history")).to_contain_text(
        "Rolled production back from version 3 to version 1"
    )
    assert aliases(server, name) == {"production": 1}


def test_a_small_canary_is_shown_and_its_end_is_announced_and_recorded(admin, server, name):
    start_canary(server, name, 2, 0.004)
    dialog = visit(admin, server, name)
    expect(admin.locator("#versions")).to_contain_text("0.4% of production")
    expect(admin.locator("#history")).to_contain_text("Sent 0.4% of production to version 2")
    ends = "production stays at version 1. Its canary ends: version 2 gets no more requests."
    press(admin, f"Promote {name}:1")
    expect(dialog).to_contain_text(ends)
    press(admin, "Cancel")
    press(admin, "Roll back")
    expect(dialog).to_contain_text(ends)
    dialog.get_by_role("button", name="Roll back").click()
    expect(admin.locator("#history")).to_contain_text("Ended the canary of production, version 2")


def test_a_new_alias_is_made_only_when_that_is_confirmed(admin, server, name):
    dialog = visit(admin, server, name)
    press(admin, f"Promote {name}:2")
    dialog.get_by_label("Alias", exact=True).fill("prodution")
    expect(dialog).to_contain_text("has no alias named prodution")
    press(admin, "Promote")
    expect(dialog.get_by_label("Make this new alias")).to_be_focused()
    assert aliases(server, name) == {"production": 1}

    dialog.get_by_label("Alias", exact=True).fill("staging")
    dialog.get_by_label("Make this new alias").check()
    press(admin, "Promote")
    expect(dialog).to_be_hidden()
    assert aliases(server, name) == {"production": 1, "staging": 2}


def test_a_promotion_that_is_being_sent_cannot_seem_cancelled(admin, server, name):
    dialog = visit(admin, server, name)
    press(admin, f"Promote {name}:2")
    with held_back(admin, "**/promote"):
        press(admin, "Promote")
        expect(dialog.get_by_role("button", name="Cancel")).to_be_disabled()
        for _ in range(3):
            admin.keyboard.press("Escape")
        expect(dialog).to_be_visible()
    expect(dialog).to_be_hidden()
    assert aliases(server, name) == {"production": 2}


def test_after_a_lost_race_the_dialog_shows_the_new_state_and_works(admin, server, name):
    dialog = visit(admin, server, name)
    press(admin, f"Promote {name}:2")
    expect(dialog).to_contain_text("production moves from version 1 to version 2.")
    promote(server, name, 3)
    press(admin, "Promote")
    expect(dialog.get_by_role("alert")).to_contain_text("is version 3")
    expect(dialog).to_contain_text("production moves from version 3 to version 2.")
    expect(dialog.get_by_text("Promote anyway")).to_be_hidden()
    assert aliases(server, name) == {"production": 3}
    press(admin, "Promote")
    expect(dialog).to_be_hidden()
    assert aliases(server, name) == {"production": 2}


def test_the_report_shown_is_the_one_last_asked_for(page, server, name):
    visit(page, server, name)
    heading = page.frame_locator("iframe").get_by_role("heading")
    with held_back(page, "**/report"):
        page.get_by_label(f"Report {name}:1").dblclick()
    expect(heading).to_have_text("Report 1")
    press(page, "Close")
    with held_back(page, "**/versions/2/report"):
        press(page, f"Report {name}:2")
        with page.expect_event("requestfailed", lambda request: "/2/report" in request.url):
            press(page, f"Report {name}:3")
    expect(heading).to_have_text("Report 3")


def test_a_link_to_an_unknown_model_says_so(page, server):
    visit(page, server, "odd")
    page.goto(f"{server.url}/#models/even")
    expect(page.get_by_role("alert")).to_contain_text("no such model as even")
    expect(page.locator("#models")).to_be_hidden()


def test_an_alias_with_a_canary_is_compared_as_the_version_that_it_names(page, server, name):
    start_canary(server, name, 2, 0.999)
    visit(page, server, name)
    page.select_option("#first", name)
    page.set_input_files("#compare-file", audio_file())
    expect(page.locator("#compared .chip")).to_have_text([f"{name}:1", f"{name}:3"])


def test_a_wrong_key_is_refused_and_a_pasted_one_replaces_the_last(page, server):
    def paste(key):
        page.keyboard.insert_text(key)
        page.keyboard.press("Enter")

    def saved():
        expect(page.locator("#key-dialog")).to_be_hidden()
        return page.evaluate("sessionStorage.getItem('earmark.key')")

    user_key = server.client.post("/admin/keys", headers=ADMIN).json()["key"]
    press(page, "Key")
    paste("wrong")
    expect(page.get_by_role("alert")).to_contain_text("This key is unknown")
    paste(user_key)
    assert saved() == user_key
    press(page, "Key set")
    paste(ADMIN_KEY)
    assert saved() == ADMIN_KEY
    press(page, "Key set")
    press(page, "Forget the saved key")
    assert saved() == ""


def test_two_versions_are_compared_on_one_file(page, server, bundle):
    publish(server, "pair", bundle, make_bundle(seed=1))
    page.goto(f"{server.url}/#models/pair")
    expect(page.locator("#second")).to_have_value("pair:2")
    page.set_input_files("#compare-file", audio_file())
    expect(page.locator("#compared .chip")).to_have_text(["pair:1", "pair:2"])
    labels = [answer(server, audio_file(), model=f"pair:{n}")["label"] for n in (1, 2)]
    expect(page.locator("#compared .answer")).to_have_text(labels)
    page.get_by_role("slider", name="Timeline").last.press("End")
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


def test_a_shadow_is_shown_with_its_disagreements(admin, server):
    publish(server, "shaded", tone_bundle(), tone_bundle("bacdefgh"))
    server.client.post("/classify?model=shaded", content=CLIP)  # a model loads once it is used
    server.client.put("/admin/models/shaded/shadow", json={"version": 2}, headers=ADMIN)
    for number in range(1, 5):
        clip = written(tone(number, 8000) / 2, rate=8000)
        server.client.post("/classify?model=shaded", content=clip).raise_for_status()
    eventually(lambda: server.metric("earmark_shadow_clips_total", model="shaded") == 4)
    visit(admin, server, "shaded")
    expect(admin.locator("#versions")).to_contain_text("shadow of production")
    expect(admin.locator("#shadows")).to_contain_text("with version 1 on 75.0% of 4 clips")
    expect(admin.locator("#shadows td")).to_have_text(["b", "a", "1"])
    expect(admin.locator("#history")).to_contain_text("Let version 2 shadow 100% of production")
    visit(admin, server, "odd")
    expect(admin.locator("#shadows")).to_be_hidden()
