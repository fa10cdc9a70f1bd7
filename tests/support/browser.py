"""Real Chromium, for the tests of what people look at."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium(*flags):
    """Playwright holds this thread's event loop meanwhile, so no fixture may outlast its module."""
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*FLAGS, *flags]) as browser,
    ):
        yield browser


@contextmanager
def new_page(browser, **options):
    """Fails on any uncaught exception, and on anything that the content policy had to block."""
    faults = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
    assert not faults, faults


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def cut_off(page):
    """The text of each element that hides a part of itself, or scrolls to show it."""
    return page.evaluate(
        """[...document.querySelectorAll("main *:not(input, select, :has(canvas))")]
        .filter((node) => getComputedStyle(node).overflow !== "visible")
        .filter((node) => node.scrollWidth > node.clientWidth + 1
            || node.scrollHeight > node.clientHeight + 1)
        .map((node) => node.textContent)"""
    )
