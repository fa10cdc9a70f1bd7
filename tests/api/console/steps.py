"""What the console's tests do again and again, as a user would."""

import io
from contextlib import contextmanager, suppress

import numpy as np
import soundfile
from playwright.sync_api import Error, expect

from benchmarks.bundles import noise
from earmark.model import archive
from tests.support.server import ADMIN

RATE = 16_000
LABELS = ("<img src=x onerror=alert(1)>", "constructor", '=犬の鳴き声, "' + "w" * 30)
BURSTS = np.concatenate([part for n in (0, 1) for part in (np.zeros(RATE), noise(RATE, n))])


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
    timeline = page.get_by_role("slider", name="Timeline").first
    expect(timeline).to_have_attribute("aria-valuenow", str(seconds).removesuffix(".0"))


def download(page, button):
    with page.expect_download() as saved:
        press(page, button)
    return saved.value.path().read_bytes()


def drop(page, *files):
    transfer = page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) {
                transfer.items.add(new File([new Uint8Array(bytes)], name));
            }
            return transfer;
        }""",
        [[file["name"], list(file["buffer"])] for file in files],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": transfer})


@contextmanager
def held_back(page, url):
    """Requests wait, as on a slow network, until the block ends."""
    waiting = []
    page.route(url, lambda route: waiting.append(route))
    yield
    for route in waiting:
        with suppress(Error):  # the page may have aborted it
            route.continue_()
    page.unroute(url)
