"""These tests use the console as an owner would, in Chromium at the size of a phone."""

import csv
import io
import re
import time

import numpy as np
import soundfile
from playwright.sync_api import expect

from tests import test_own_digits
from tests.building_parts import start_building
from tests.parts import audio, eventually, room_tone, voice
from tests.web.consoles import press, set_quick_password
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.store import audit, clock, lockouts

AWKWARD = '../<b>x</b> & "y"?#'


def test_a_member_from_the_upload_to_the_removal(site, page, visit, sees):
    visit(site)
    sees("Not running")
    press(page, "Members")
    sees("Nobody is enrolled yet")
    press(page, "Enrol someone")
    page.get_by_label("Name").fill(AWKWARD)
    assert page.get_by_text("Every door").count() == 0
    page.get_by_label("From a voice memo").check()
    page.get_by_label("This person agrees").check()
    page.get_by_label("Note").fill("Signed the form")
    press(page, "Limit the dates or hours")
    page.get_by_label("Until", exact=True).fill("2999-01-31")
    offered = set(page.locator("[name=recording]").get_attribute("accept").split(","))
    assert offered >= {"audio/*", ".mp3", ".wav", ".flac", ".m4a", ".qta", ".amr", ".ogg", ".opus", ".webm"}
    page.locator("[name=recording]").set_input_files(voice("ada-try"))
    press(page, "Enrol")
    sees("Too little speech")
    expect(page.get_by_role("alert")).to_be_focused()
    page.locator("[name=recording]").set_input_files(voice("ada-enrol"))  # The other fields are still filled in.
    press(page, "Enrol")
    sees("The upload was not kept")
    expect(page.locator("h1")).to_have_text(AWKWARD)
    with site.open() as gate:
        assert gate.verify(voice("ada-try")).speaker == AWKWARD
        assert gate.member(AWKWARD).consent.endswith(": Signed the form")

        press(page, "Add hours")
        for key in ("Tab", "Space"):  # The focus starts on Monday, so this ticks Tuesday.
            page.keyboard.press(key)
        page.get_by_label("Opens").fill("22:00")
        press(page, "Save the rules")
        sees("only one of their two times")
        page.get_by_label("Closes").fill("06:00")
        press(page, "Save the rules")
        sees("Saved the rules")
        assert str(gate.member(AWKWARD).permit) == "until 2999-01-31; Tue 22:00-06:00"
        press(page, "Delete these hours")
        press(page, "Save the rules")
        expect(page.locator("dd").first).to_have_text("Until 2999-01-31")

        press(page, "Disable")
        sees("Their voiceprints are kept")
        assert gate.verify(voice("ada-try")).reason == "disabled"
        page.get_by_label("Name").fill("ada")
        page.keyboard.press("Enter")
        sees("Renamed")
        press(page, "Remove…")
        sees("cannot be undone")
        expect(page.get_by_text("Keep them")).to_be_focused()
        assert len(gate.members()) == 1
        press(page, "Remove for good")
        sees("Removed ada")
        assert gate.members() == []
        assert {entry.actor for entry in gate.log()} == {"console"}


def test_the_log_says_why_someone_was_turned_away(gate, door, page, visit, sees):
    figures = {"score": 2.9, "threshold": 3.3, "snr": 12.4, "speech_seconds": 1.1}
    for nearest in ("ada", "<b>ben"):
        audit.record(gate.store.database, "reject", None, "too_noisy", nearest=nearest, **figures)
    visit(door)
    page.get_by_role("link", name="Log", exact=True).click()
    sees("score 2.9 against 3.3 · 1.1 s of speech · 12 dB above the noise · nearest to <b>ben")
    page.get_by_text("Filter", exact=True).click()
    page.get_by_label("Nearest to").fill("Ada")
    page.get_by_role("button", name="Show").click()
    page.wait_for_url("**nearest=Ada**")
    sees("nearest to ada")
    assert "ben" not in page.locator(".entries").inner_text()


def test_the_log_is_filtered_paged_and_saved(gate, door, page, visit, sees):
    database = gate.store.database
    with database.transaction():
        for age in range(120):
            audit.append(database, audit.Entry(time.time() - 3600 * age, "reject", None, "no_match", 1.5))
        audit.record(database, "accept", "=Zoë", "match", score=7.0, live=True)
        clock.note_time(database, time.time() + 86_400)
    visit(door)
    sees("The clock is behind")
    press(page, "Log")
    sees("said the code")
    press(page, "Filter")
    page.get_by_label("Outcome").select_option("Turned away")
    press(page, "Show")
    sees("Clear the filter")
    press(page, "Older")
    expect(page.locator(".mark")).to_have_count(20)
    page.get_by_label("Outcome").select_option("Let in")
    page.get_by_label("Name").fill("nobody")
    press(page, "Show")
    sees("No entry fits")
    page.get_by_label("Name").fill("")
    press(page, "Show")
    with page.expect_download() as download:
        press(page, "Download CSV")
    rows = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert [(row["name"], row["kind"]) for row in rows] == [("'=Zoë", "accept")]


def say(daemon, *items):
    """Feeds audio to the gate at eight times the speed of speech, which an enrolment still keeps up with."""
    samples = np.concatenate([audio(item) for item in items])
    for start in range(0, len(samples), 3200):
        daemon.hear(samples[start : start + 3200], pause=0)
        time.sleep(0.025)


def test_a_running_gate_is_watched_and_shares_its_microphone(site, page, visit, sees):
    with site.open() as gate:
        gate.enroll("ben", voice("ben-enrol"))
        lockouts.save(gate.store.database, "ben", 9)
    daemon, subscriber = site.gate()
    visit(site)
    sees("Too many wrong answers")
    press(page, "Clear")
    sees("Cleared the lockout of ben")
    expect(page.locator("#lockouts")).to_have_text("")
    level = page.locator("[data-meter=level_text]")
    eventually(lambda: say(daemon, room_tone(0.2)) or "dB" in level.inner_text())
    daemon.hear(voice("ben-try"))
    sees("Let in")

    press(page, "Members")
    press(page, "Enrol someone")
    page.get_by_label("Name").fill("ada")
    page.get_by_label("This person agrees").check()
    press(page, "Enrol")
    subscriber.next("status", state="enrolling")
    press(page, "Stop, and keep nothing")
    say(daemon, room_tone(0.2))
    sees("Nothing was kept")
    subscriber.next("status", state="listening")
    press(page, "Try again")
    subscriber.next("status", state="enrolling")
    say(daemon, audio(voice("ada-enrol"))[:64_000])
    expect(page.locator("[data-meter=speech_text]")).to_contain_text(re.compile("[1-9] of 4 s"))
    sees("4 0 7 2 9 3 8 1 6 5")
    say(daemon, audio(voice("ada-enrol"))[64_000:], room_tone(6))
    sees("Now a test")
    say(daemon, voice("ada-try"), room_tone(2))
    sees("The test passed")
    assert (site.names(), subscriber.accepts()) == (["ada", "ben"], ["ben"])

    press(page, "Doors")
    daemon.terminate()
    sees("nobody gets in here")
    set_quick_password(site, "another password")
    expect(page.get_by_label("Password")).to_be_visible()


def test_rows_of_digits_enrol_from_memos(site, speech, page, visit, sees):
    visit(site)
    press(page, "Members")
    press(page, "Enrol someone")
    page.get_by_label("Name").fill("amal")
    page.get_by_label("From a voice memo").check()
    page.get_by_label("This person agrees").check()
    press(page, "Digits in their own language")
    rows = test_own_digits.rows("amal")
    for digits, outcome in (("0123456789", "The recording '3.wav' does not seem"), (ROWS[2], "can answer codes")):
        for number, samples in enumerate(rows, 1):
            soundfile.write(path := site.folder / f"{number}.wav", samples, 16000)
            page.get_by_label(f"Memo of row {number}").set_input_files(path)
        page.get_by_label("Digits of row 3").fill(digits)
        press(page, "Enrol")
        sees(outcome)
    sees("In their own digits")
    assert site.names() == ["amal"]


def test_a_leader_runs_the_building_and_a_follower_only_shows_it(site, new_site, page, visit, sees):
    _, back = start_building(site, new_site, "back")
    site.ok("building", "invite", "shed", "shed.invite")
    daemon, subscriber = back.gate()
    visit(site)
    leader = page.url
    press(page, "Members")
    press(page, "Enrol someone")
    page.get_by_label("Name").fill("ada")
    page.get_by_label("From a voice memo").check()
    page.locator("[name=recording]").set_input_files(voice("ada-enrol"))
    page.get_by_label("Only some doors").check()
    page.get_by_label("back", exact=True).check()
    page.get_by_label("This person agrees").check()
    press(page, "Enrol")
    sees("Any time · back")
    expect(page.locator(".badge")).to_have_text("Active")
    assert site.verify(voice("ada-try"))[0]["reason"] == "wrong_door"
    page.get_by_label("shed", exact=True).check()
    press(page, "Save the rules")
    sees("Any time · back, shed")

    press(page, "Doors")
    subscriber.next("status", members=1)
    card = page.locator("[data-door=back]")
    eventually(lambda: say(daemon, room_tone(0.2)) or "dB" in card.inner_text())
    expect(page.locator(".door .badge")).to_have_text(["Not running", "Listening", "Invited"])
    daemon.hear(voice("ada-try"))
    sees("Let in · back")

    visit(back)
    press(page, "Members")
    sees("This door follows another")
    page.get_by_role("link", name="ada").click()
    expect(page.locator("h1")).to_have_text("ada")
    assert page.locator("main form").count() == 0

    page.goto(leader + "members")
    page.get_by_role("link", name="ada").click()
    press(page, "Remove…")
    press(page, "Remove for good")
    subscriber.next("status", members=0)
    assert back.names() == []


def test_with_the_broker_down_no_change_is_called_done(door, new_site, page, visit, sees):
    door.ok("disable", "ada")
    broker, back = start_building(door, new_site, "back")
    eventually(lambda: back.names() == ["ada", "ben"])
    broker.process.kill()
    visit(door)
    sees("the connection was lost")
    sees("Out of reach")
    press(page, "Members")
    assert page.locator("h1").bounding_box()["height"] < 40
    page.get_by_role("link", name="ada").click()
    press(page, "Enable")
    sees("Enabled ada. That has yet to reach back.")


def test_a_removal_shows_the_door_that_has_not_heard_until_it_has(door, new_site, page, visit, sees):
    _, back = start_building(door, new_site, "back")
    eventually(lambda: back.names() == ["ada", "ben"])
    back.sync.kill()
    visit(door)
    press(page, "Members")
    page.get_by_role("link", name="ada").click()
    press(page, "Remove…")
    press(page, "Remove for good")
    warning = "back has not heard yet, so there ada (removed) may still get in"
    sees(warning)
    expect(page.locator(".notice.good")).to_have_count(0)
    page.reload()
    press(page, "See why")
    expect(page.get_by_label("back")).to_contain_text(warning)
    sees("It does not call in")
    back.start("building", "sync")
    expect(page.locator("main")).not_to_contain_text(warning)
    assert back.names() == ["ben"]
