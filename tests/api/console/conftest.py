"""The console in real Chromium, against a real server."""

import numpy as np
import pytest
import soundfile

from benchmarks.bundles import make_bundle
from tests.api.console.steps import LABELS, RATE, publish
from tests.support.browser import chromium, new_page
from tests.support.server import serve

MICROPHONE_HERTZ = 1234


@pytest.fixture(scope="package")
def bundle():
    return make_bundle(labels=LABELS, overlap=0, temperature=0.2, metrics={"accuracy": 0.875})


@pytest.fixture(scope="package")
def server(tmp_path_factory, bundle):
    with serve(tmp_path_factory.mktemp("console"), cors_origins="*") as server:
        publish(server, "odd", bundle)
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone is a file that holds a steady tone."""
    tone = tmp_path_factory.mktemp("microphone") / "tone.wav"
    time = np.arange(5 * RATE) / RATE
    soundfile.write(tone, np.sin(2 * np.pi * MICROPHONE_HERTZ * time) / 4, RATE)
    fake = ("--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={tone}")
    with chromium(*fake) as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    with new_page(browser, permissions=["microphone"]) as page:
        page.goto(server.url)
        page.select_option("#model", "odd")
        yield page
