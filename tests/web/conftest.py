"""These fixtures give the kiosk's and the console's tests one shared headless Chromium."""

import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.parts import program
from tests.web.consoles import PASSWORD, console_at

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


@pytest.fixture
def visit(page):
    """Starts a site's console, and signs in by keyboard."""
    page.set_viewport_size({"width": 360, "height": 740})
    with ExitStack() as consoles:

        def sign_in(site):
            page.goto(consoles.enter_context(console_at(site)))
            expect(page.get_by_label("Password")).to_be_focused()
            page.keyboard.insert_text(PASSWORD)
            page.keyboard.press("Enter")
            expect(page.locator("h1")).to_have_text("Doors")

        yield sign_in


@pytest.fixture
def sees(page, screenshot):
    """Gives a check that the page shows a text, fits a phone, and has a label for every field."""

    def check(text):
        expect(page.locator("main")).to_contain_text(text)
        screenshot(f"console-{''.join(filter(str.isalnum, text))}")
        flaws = page.evaluate(
            """() => [...document.querySelectorAll("input:not([type=hidden]), select, progress")]
                .filter((field) => !field.labels.length && !field.ariaLabel).map((field) => field.outerHTML)
                .concat(document.documentElement.scrollWidth > innerWidth ? ["too wide"] : [])"""
        )
        assert flaws == []

    return check
