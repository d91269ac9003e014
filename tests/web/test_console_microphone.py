"""These tests check, in Chromium with a running gate, that an enrolment lasts only as long as its page is open."""

import html
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.parts import audio, eventually, room_tone, voice
from tests.web.consoles import PASSWORD, Visitor, console_at
from tests.web.test_console import press, say
from voicegate.gate.guide import GIVE_UP_AFTER
from voicegate.web.console import microphone

READING = audio(voice("ada-enrol"))
BANNER = "The microphone is in use to enrol ada"


@pytest.fixture
def enrolling(site, page, monkeypatch):
    """Ada's enrolment has begun. Gives the console's address, the gate and a subscriber."""
    monkeypatch.setattr(microphone, "PAGE_TIMEOUT", 3.0)
    page.set_viewport_size({"width": 360, "height": 740})
    daemon, subscriber = site.gate()
    with console_at(site) as url:
        page.goto(url)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Doors")
        page.goto(f"{url}/enrol")
        page.get_by_label("Name").fill("ada")
        page.get_by_label("This person agrees").check()
        press(page, "Enrol")
        expect(page.locator("main")).to_contain_text("read aloud")
        subscriber.next("status", state="enrolling")
        yield url, daemon, subscriber
        page.unroute_all()
        page.context.set_offline(False)
        page.goto("about:blank")


def test_leaving_the_page_enrols_nobody_and_other_pages_say_what_is_under_way(site, page, enrolling, screenshot):
    url, daemon, subscriber = enrolling
    screenshot("microphone-reading")
    with Visitor(url) as other:
        assert "in use to enrol" not in other.get("/sign-in").text
        other.sign_in()
        for path in ("/", "/members", "/log", "/enrol", "/member?id=nobody"):
            assert "The microphone is in use to enrol" in other.get(path).text, path
    press(page, "Members")
    expect(page.locator("#under-way")).to_contain_text(BANNER)
    screenshot("microphone-banner")
    say(daemon, READING, room_tone(6))
    subscriber.next("status", state="listening")
    expect(page.locator("#under-way")).to_be_hidden()
    assert site.names() == []
    page.goto(f"{url}/microphone")
    expect(page.get_by_role("alert")).to_have_text(re.compile("Its page was left.* Nothing was kept."))
    screenshot("microphone-left")


@pytest.mark.parametrize("lost", ["everything", "the live stream"])
def test_stop_keeps_nothing_although_the_page_missed_the_end_of_the_reading(site, page, enrolling, screenshot, lost):
    url, daemon, _ = enrolling
    pattern = re.compile("/microphone/live" if lost == "the live stream" else "/microphone/(live|here)")
    page.route(pattern, lambda route: route.abort())
    page.reload()
    say(daemon, READING, room_tone(6))
    with Visitor(url) as other:
        other.sign_in()
        eventually(lambda: "read aloud" not in other.get("/microphone").text)
    expect(page.locator("#lost")).to_be_visible()
    screenshot("microphone-lost")
    press(page, "Stop, and keep nothing")
    page.unroute(pattern)
    expect(page.locator("main")).to_contain_text("Nothing was kept")
    assert site.names() == []


def test_only_its_own_page_keeps_it_going_and_a_stale_stop_claims_nothing(site, page, enrolling):
    url, daemon, subscriber = enrolling
    first = page.locator("[name=enrolment]").input_value()
    page.goto("about:blank")
    with Visitor(url) as other:
        other.sign_in()

        def has_ended():
            other.submit("/microphone/here", enrolment=first, shown="saving")
            say(daemon, room_tone(0.2))
            return "Its page was left" in other.get("/microphone").text

        eventually(has_ended, 10)
        subscriber.next("status", state="listening")
        page.goto(f"{url}/microphone")
        press(page, "Try again")
        expect(page.locator("main")).to_contain_text("read aloud")
        second = page.locator("[name=enrolment]").input_value()
        other.submit("/microphone/stop", enrolment=first, shown="reading")
        assert "nothing was stopped" in other.get("/members").text

        say(daemon, READING, room_tone(6))
        expect(page.locator("main")).to_contain_text("Now a test")
        other.submit("/microphone/stop", enrolment=second, shown="reading")
        assert "too late to keep nothing" in other.get("/microphone").text
    assert site.names() == ["ada"]


def test_a_page_without_scripts_enrols_by_reloading(site):
    daemon, subscriber = site.gate()
    with console_at(site) as url, Visitor(url) as owner:
        owner.sign_in()
        owner.submit("/enrol", name="ada", consent="on", source="microphone")
        subscriber.next("status", state="enrolling")
        speaker = threading.Thread(target=say, args=[daemon, READING, room_tone(6)])
        speaker.start()
        pages = [owner.get("/microphone").text]

        def reload():
            pages.append(owner.get(html.unescape(re.search('content="2; url=(.*?)"', pages[-1])[1])).text)
            return "Now a test" in pages[-1]

        eventually(reload)
        speaker.join()
    assert site.names() == ["ada"]


def test_a_test_sentence_that_is_never_said_does_not_count_as_failed(site, page, enrolling):
    _, daemon, _ = enrolling
    say(daemon, READING, room_tone(6))
    expect(page.locator("main")).to_contain_text("Now a test")
    say(daemon, room_tone(GIVE_UP_AFTER + 5))
    expect(page.locator("main")).to_contain_text("No test sentence was heard")
