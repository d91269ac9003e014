"""One headless Chromium for the kiosk's and the console's tests."""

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
    chromium = shutil.which("chromium-headless-shell") or program("chromium")  # the shell takes half the CPU
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser.new_page(has_touch=True, ignore_https_errors=True, reduced_motion="reduce")
        browser.close()


@pytest.fixture
def page(tab):
    """No script may fail, break the content policy, or ask anything of another machine."""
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
def picture(page):
    """Saves what the page looks like, if VOICEGATE_SCREENSHOTS names a folder."""
    folder = os.environ.get("VOICEGATE_SCREENSHOTS")
    return lambda name: folder and page.screenshot(path=f"{folder}/{name}.png", full_page=True)
