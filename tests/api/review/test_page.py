import json
import signal
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.support.archives import events_table, record
from tests.support.browser import chromium, new_page, overflows
from tests.support.reviews import reviewing

REVIEW = "events.csv", "--output", "set", "--best", 9
LABEL = "<b>dog</b>"


@pytest.fixture(autouse=True)
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("a.wav", 30, *((4 * n, 4 * n + 1, "a") for n in range(1, 5)))
    events_table(*(("a.wav", 4 * n, 4 * n + 1, LABEL, 1 - n / 10) for n in range(1, 5)))


def saved():
    return [row.split(",")[1] for row in Path("set/metadata.csv").read_text().splitlines()[1:]]


def test_a_review_by_keys_outlasts_a_kill():
    def press(key, count):
        page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text(f"{count} of 4")

    with chromium() as browser, new_page(browser, viewport={"width": 360, "height": 700}) as page:
        with reviewing(*REVIEW, stop=signal.SIGKILL) as review:
            page.goto(review.url)
            expect(page.locator("h1")).to_have_text(f"Is this {LABEL}?")
            page.keyboard.press("Space")
            expect(page.locator("#playhead")).to_be_visible()
            drawn = page.locator("canvas").evaluate(
                "c => c.getContext('2d').getImageData(150, 0, 1, c.height).data.some(Boolean)"
            )
            assert drawn
            press("y", 1), press("y", 2), press("u", 1), press("N", 2), press("c", 2)
            page.keyboard.type("sunny yak")  # whose letters are no verdicts here
            press("Enter", 3)
            assert not overflows(page)
        assert saved() == [LABEL, "background", "sunny yak"]
        page.keyboard.press("y")
        expect(page.get_by_role("alert")).to_contain_text("has been stopped")

        with reviewing(*REVIEW, "--json", stop=signal.SIGTERM) as review:
            page.goto(review.url)
            expect(page.locator("#origin")).to_contain_text("0:16.0 to 0:17.0")
            press("s", 4)
            expect(page.locator("h1")).to_have_text("That was the last one")
            expect(page.locator("#precision")).to_contain_text("1 of 1")
    assert json.loads(review.stdout)["classes"][0]["overall"]["reviewed"] == 3


def test_only_its_own_page_reaches_only_its_own_audio():
    with reviewing(*REVIEW) as review, httpx.Client(base_url=review.url) as client:
        port = client.base_url.port
        listening = [each for each in psutil.net_connections() if each.status == "LISTEN"]
        assert [each.laddr.ip for each in listening if each.laddr.port == port] == ["127.0.0.1"]
        id = client.get("state").json()["detection"]["id"]
        verdict = {"id": id, "verdict": "right"}
        assert client.get("audio", params={"id": id}).content[:4] == b"RIFF"
        assert client.get("audio", params={"id": "../a.wav"}).status_code == 409
        for name in ("__init__.py", "%2e%2e/console/__init__.py", "metadata.csv"):
            assert client.get(name).status_code == 404
        assert client.post(f"http://127.0.0.1:{port}/verdict", json=verdict).status_code == 404
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "x.test"}):
            assert client.post("verdict", json=verdict, headers=headers).status_code == 403
        assert not Path("set/metadata.csv").exists()

        assert client.post("verdict", json=verdict).status_code == 200
        assert client.post("verdict", json=verdict).status_code == 409  # as from a second tab
        assert saved() == [LABEL]
    assert "1 of 1" in review.stdout
