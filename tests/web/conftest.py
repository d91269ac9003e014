"""These fixtures give the kiosk's and the console's tests one shared headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.parts import program

expect.set_options(timeout=20_000)
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="package")
def tab():
    # The headless shell is preferred, because it takes half the CPU.
    chromium = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser.new_page(has_touch=True, ignore_https_errors=True, reduced_motion="reduce")
        browser.close()


@pytest.fixture
def page(tab):
    """Gives the browser's tab, and fails the test on a script error, a breach of the content policy or an outside
    request.
    """
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        "request": lambda request: "://127.0.0.1:" not in request.url and faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.context.clear_cookies()
    assert not faults


@pytest.fixture
def screenshot(page):
    """Saves what the page looks like, if VOICEGATE_SCREENSHOTS names a folder."""
    folder = os.environ.get("VOICEGATE_SCREENSHOTS")
    return lambda name: folder and page.screenshot(path=f"{folder}/{name}.png", full_page=True)
