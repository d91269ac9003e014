"""These tests show the kiosk page in Chromium, against a real daemon and against scripted events."""

import http.server
import sqlite3
import threading
import time
from contextlib import closing

import httpx
import pytest
import zmq
from playwright.sync_api import expect

from tests.parts import PATIENCE, assert_refused, audio, eventually, free_port, voice
from voicegate.client import Challenge, Decision, Speech, Status
from voicegate.protocol.events import Stamper
from voicegate.system.endpoints import control_endpoint
from voicegate.system.language import translation
from voicegate.web.kiosk.screen import Screen
from voicegate.web.kiosk.server import serve_kiosk
from voicegate.web.streams import MAX_OPEN_STREAMS
from voicegate.web.wording import spoken_duration


class Scripted:
    """This stands in for the gate: it sends events to a real screen, on a clock that the test moves."""

    def __init__(self, endpoint):
        self.now, self.port = 0.0, free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.screen = Screen(lambda: self.now)
        self.control = zmq.Context.instance().socket(zmq.REP)
        self.control.bind(control_endpoint(endpoint))

    def restart(self):
        self._stamper = Stamper("front")
        self.status()

    def send(self, event, valid=3):
        self.screen.update(self._stamper.stamp(event, valid))

    def status(self, **fields):
        self.send(Status(**{"mode": "challenge", "members": 2} | fields))

    def accept(self, name):
        self.send(Decision(decision="accept", speaker=name, reason="match"))

    def reject(self, reason, **fields):
        self.send(Decision(decision="reject", speaker=None, reason=reason, **fields))

    def is_asked(self, seconds=PATIENCE):
        if asked := self.control.poll(1000 * seconds):
            assert self.control.recv_json() == {"op": "attempt", "claim": None}
            self.control.send_json({"ok": True})
        return bool(asked)


@pytest.fixture(scope="module")
def scripted():
    endpoint = f"ipc://@voicegate-test-{free_port()}"
    gate = Scripted(endpoint)
    with gate.control, serve_kiosk(gate.screen, gate.port, endpoint):
        yield gate


@pytest.fixture
def shows(page, screenshot):
    page.set_viewport_size({"width": 800, "height": 480})

    def check(state, text):
        expect(page.locator(f"body[data-state={state}]")).to_contain_text(text)
        screenshot(f"kiosk-{state}-{''.join(filter(str.isalnum, text))}")

    return check


@pytest.fixture
def script(scripted, page, shows):
    scripted.restart()
    if page.url != scripted.url:
        page.goto(scripted.url)
    shows("idle", "Speak, or touch")
    return scripted


def test_a_touch_starts_an_attempt_on_every_screen_but_a_code(script, page, shows):
    for event, state, text in [
        (lambda: script.send(Speech(state="start")), "listening", "Listening"),
        (lambda: script.reject("wrong_code"), "retry", "Try again"),
        (lambda: script.accept("ada"), "welcome", "ada"),
    ]:
        event()
        shows(state, text)
        page.touchscreen.tap(400, 240)
        assert script.is_asked()
    page.keyboard.press("Enter")
    assert script.is_asked()
    script.send(Challenge(code="407291", claim="ben"), 15)
    shows("code", "407291")
    page.touchscreen.tap(400, 240)
    assert not script.is_asked(0.2)


def test_a_near_miss_asks_the_visitor_to_go_on(script, shows):
    script.reject("no_match", go_on=True)
    shows("listening", "Go on")


def test_a_lockout_counts_in_minutes_and_ends_without_a_fault(script, page, shows):
    script.reject("locked_out", retry_after=894)
    shows("retry", "Please wait 15 minutes")
    script.reject("locked_out", retry_after=2)
    shows("retry", "Please wait 2 seconds")
    script.now += 2.1
    shows("idle", "Hello")
    script.status(retry_after=840)
    shows("idle", "stricter for 14 minutes")
    page.touchscreen.tap(400, 240)
    assert script.is_asked()
    script.status()
    expect(page.locator("#note")).to_be_empty()
    said = [spoken_duration(seconds) for seconds in (0.2, 59, 59.5, 61, 7200, 300_000)]
    assert said == ["1 second", "59 seconds", "1 minute", "2 minutes", "2 hours", "4 days"]


def test_one_names_lockout_is_not_shown_as_everyones(script, page, shows):
    script.reject("wrong_code", claim="ben", retry_after=900)
    shows("retry", "with this badge")
    script.now += 4.5
    shows("idle", "Speak, or touch")
    expect(page.locator("#note")).to_be_empty()
    script.send(Challenge(code="407291", claim="ada"), 15)
    script.reject("locked_out", claim="ben", retry_after=30)
    shows("code", "407291")


def test_a_gate_that_cannot_let_anyone_in_invites_nobody(script, page, shows):
    script.status(fault="microphone_muted")
    shows("offline", "Microphone muted")
    page.touchscreen.tap(400, 240)
    assert not script.is_asked(0.2)
    script.status(members=0)
    shows("offline", "Nobody is enrolled")
    script.status(fault="disk_full")
    shows("offline", "Out of order")
    page.touchscreen.tap(400, 240)
    assert script.is_asked()
    script.status()
    shows("idle", "Hello")


def test_a_result_stays_long_enough_to_read(script, page, shows):
    script.accept("ada")
    script.now += 3
    script.send(Speech(state="start"))
    script.reject("too_short")  # Ada says "thanks" on her way in.
    assert script.screen.content().state == "welcome"
    shows("welcome", "ada")
    script.accept("ben")
    shows("welcome", "ben")
    script.now += 4.5
    shows("idle", "Hello")
    script.reject("too_noisy")
    script.send(Speech(state="start"))
    shows("retry", "come closer")
    script.now += 1.1  # No further event comes, and yet the next try shows.
    shows("listening", "Listening")
    script.reject("outside_hours")
    shows("refused", "no access at this time")


def test_the_idle_text_follows_the_settings(script, page, shows):
    for settings, text in [
        ({"on_speech": False}, "Touch the screen to begin"),
        ({"require_claim": True}, "Show your badge to begin"),
        ({"mode": "listen", "require_claim": True}, "Show your badge, then say a sentence"),
    ]:
        script.status(**settings)
        script.send(Speech(state="start"))  # This starts no attempt, so it is not shown as "Listening".
        shows("idle", text)
    script.status(mode="listen", on_speech=False)
    shows("idle", "Say a sentence to come in")


def test_a_second_code_is_no_failure(script, page, shows):
    script.send(Challenge(code="407291"), 15)
    script.reject("second_code")
    assert script.screen.content().state != "retry"
    script.send(Challenge(code="8153629047", second=True), 15)
    shows("code", "Once more")
    script.now += 5.5
    shows("code", "10 s")
    assert page.locator("#code").evaluate("code => code.scrollWidth <= innerWidth")


def test_another_site_can_neither_read_nor_drive_it(script, tab):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, args=[0.02], daemon=True).start()
        (page := tab.context.browser.new_page()).goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    read = page.evaluate(
        """async (kiosk) => {
            await fetch(kiosk + "start", {method: "POST", mode: "no-cors"}).catch(() => {});
            const frame = Object.assign(document.createElement("iframe"), {src: kiosk});
            await new Promise((done) => { frame.onload = done; document.body.append(frame); });
            return fetch(kiosk + "events").then(() => true, () => false);
        }""",
        script.url,
    )
    assert read is False
    assert page.frames[1].locator("#title").count() == 0
    page.close()
    with httpx.Client(base_url=script.url, trust_env=False, verify=False) as client:
        assert client.get("/events", headers={"Host": f"other.example:{script.port}"}).status_code == 403
        assert client.post("/start").status_code == 403
    assert not script.is_asked(0)


def test_pages_are_limited_and_a_closed_one_makes_room(script):
    with httpx.Client(base_url=script.url, trust_env=False, verify=False) as client:

        def open_page():
            return client.send(client.build_request("GET", "/events"), stream=True)

        pages = [open_page() for _ in range(MAX_OPEN_STREAMS)]  # The browser already has one open.
        assert [page.status_code for page in pages] == [200] * (MAX_OPEN_STREAMS - 1) + [503]
        pages[0].close()
        eventually(lambda: open_page().status_code == 200)


def test_the_page_follows_a_real_gate_and_shows_names_as_text(gate, door, page, shows):
    gate.rename("ada", "<b>x</b>")
    kiosk = door.set(kiosk={"port": (port := free_port())}).start("kiosk").expect("Ready")
    page.goto(f"http://127.0.0.1:{port}/")
    shows("offline", "Gate offline")
    assert_refused(door.run("kiosk"), "[kiosk] port")
    daemon, _ = door.gate()
    shows("idle", "Say a sentence")
    daemon.hear(audio(voice("stranger-try"))[:24_000], pause=0)
    shows("listening", "Listening")
    daemon.hear(audio(voice("stranger-try"))[24_000:])
    shows("retry", "not recognised")
    daemon.hear(voice("ada-try"))
    shows("welcome", "<b>x</b>")
    assert page.locator("b").count() == 0
    daemon.kill()
    shows("offline", "Gate offline")
    kiosk.terminate()
    assert kiosk.finished() == 0


def test_an_open_code_outlives_a_restart_of_the_kiosk(door, page, shows, speech):
    door.set(gate={"mode": "challenge"}, challenge={"seconds": 60})
    kiosk = door.set(kiosk={"port": (port := free_port())}).start("kiosk")
    daemon, subscriber = door.gate(codes=["951627"])  # A random code could begin as the wrong answer ends.
    kiosk.expect("Ready")
    page.goto(f"http://127.0.0.1:{port}/")
    shows("idle", "touch the screen")
    page.touchscreen.tap(400, 240)
    shows("code", code := subscriber.next("challenge")["code"])
    kiosk.kill()
    shows("offline", "Gate offline")
    door.start("kiosk")
    shows("code", code)
    daemon.hear(audio(speech / "spoken-digits/cen7-fcaw-b.flac"), pause=4)
    shows("retry", "not the code")
    page.touchscreen.tap(400, 240)
    shows("code", subscriber.next("challenge")["code"])


@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_every_text_fits_a_small_screen_in_each_language(page, shows, language):
    screen, port, words = Screen(language=language), free_port(), translation(language)
    with serve_kiosk(screen, port, "ipc://@nowhere"):
        page.goto(f"http://127.0.0.1:{port}/")
        assert page.locator("html").get_attribute("lang") == language
        shows("offline", words.gettext("Gate offline"))
        screen.update(Status(mode="challenge", members=1, retry_after=900))
        shows("idle", words.gettext("Speak, or touch the screen"))
        for reason, state, text in [
            ("playback", "retry", "Your voice was not recognised"),
            ("outside_hours", "refused", "Sorry"),
        ]:
            screen.update(Decision(decision="reject", speaker=None, reason=reason, claim="ada", retry_after=900))
            shows(state, words.gettext(text))
            box = page.locator("main").bounding_box()
            assert (box["y"] >= 0, box["y"] + box["height"] <= 480) == (True, True)
    shows("offline", words.gettext("Please use another way in"))


def test_a_badge_is_answered_in_either_mode(script, page, shows):
    script.reject("unknown_badge", refused=True)
    shows("refused", "This badge is not known")
    script.send(Challenge(code="407291", claim="ada"), 15)
    shows("code", "Badge taken")
    script.reject("expired", claim="ben", refused=True)
    shows("code", "Your access has expired")
    expect(page.locator("#code")).to_have_text("407291")
    script.reject("timeout", claim="ada")
    script.status(mode="listen", require_claim=True, claim="ada")
    shows("listening", "Badge taken")
    assert "ada" not in page.locator("main").inner_text()
    script.reject("no_match", claim="ada")
    script.now += 4.5
    shows("idle", "Show your badge")


def test_a_stricter_door_says_so_in_listen_mode(script, shows):
    script.status(mode="listen", stricter=True)
    shows("idle", "only a very clear voice")
    script.reject("no_match")
    shows("retry", "only a very clear voice")


def test_someone_who_said_the_whole_code_is_not_asked_for_more(script, shows):
    script.reject("too_short")
    shows("retry", "say the code more slowly")
    script.reject("ambiguous")
    shows("retry", "not recognised")


def test_no_touch_is_invited_until_a_wait_is_over(script, page, shows):
    script.reject("locked_out", retry_after=15, refused=True)
    script.now += 10
    shows("retry", "Please wait 5 seconds")
    page.touchscreen.tap(400, 240)
    assert not script.is_asked(0.2)
    script.now += 5
    shows("idle", "Speak, or touch")


@pytest.mark.parametrize("name", ["W" * 63, "WOLFGANG MAXIMILIAN WOLKENSTEIN-RODENEGG VON UND ZU MUMMELMANN"])
def test_the_longest_name_fits_the_screen(script, page, shows, name):
    script.accept(name)
    shows("welcome", name)
    box = page.locator("main").bounding_box()
    assert box["y"] >= 0 and box["y"] + box["height"] <= 480


def test_a_long_word_in_the_title_fits_a_narrow_screen(script, page, shows):
    page.set_viewport_size({"width": 360, "height": 740})
    shows("idle", "Hello")
    show_and_measure = """() => {
        show({ ...shown, title: "Registrierung" });
        return document.getElementById("title").scrollWidth;
    }"""
    assert page.evaluate(show_and_measure) <= 0.94 * 360 + 1


def test_a_reload_does_not_say_that_the_gate_is_offline(script, page, shows):
    page.route("**/events", lambda route: held.append(route))
    held = []
    page.reload()
    eventually(lambda: page.wait_for_timeout(50) or held)
    assert page.locator("main").inner_text().strip() == ""
    held[0].continue_()
    page.unroute("**/events")
    shows("idle", "Hello")


def test_the_time_bar_of_a_kiosk_that_starts_late_is_not_full(script, page, shows):
    code = {"code": "407291", "claim": None, "expires": time.time() + 5, "second": False, "seconds": 20}
    script.status(challenge=code)
    shows("code", "407291")
    assert page.locator("#time").evaluate("bar => bar.value") == pytest.approx(0.25, abs=0.02)


def test_out_of_order_ends_with_the_fault(door, page, shows):
    port = free_port()
    process, events = door.set(kiosk={"port": port}).gate()
    door.start("kiosk").expect("Ready")
    page.goto(f"http://127.0.0.1:{port}/")
    shows("idle", "Say a sentence")
    with closing(sqlite3.connect(door.store / "voicegate.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        process.hear(voice("ada-try"))
        events.next("decision", reason="fault")
        shows("offline", "Out of order")
    shows("idle", "Say a sentence")
