"""These tests check in Chromium that the console claims neither more nor less than has happened."""

import time

import pytest
from playwright.sync_api import expect

from tests.parts import assert_refused, voice
from tests.web.consoles import press
from tests.web.test_console_workshop import open_member, upload
from voicegate.store import audit, clock


def double_tap(page, name):
    """Sends a form as a first tap does, whose answer the browser drops, and then taps it again."""
    button = page.locator("button").get_by_text(name, exact=True)
    button.evaluate(
        """(button) => fetch(button.form.action, {
            method: "POST", body: new URLSearchParams(new FormData(button.form, button)), redirect: "manual"
        }).then(() => {})"""
    )
    button.click()
    expect(page.locator(".notice.good")).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_double_tap_reports_what_worked_once(door, gate, page, visit):
    gate.allow("ada", badges="7")
    visit(door)
    open_member(page, "ada")
    page.get_by_label("Until", exact=True).fill("2999-01-31")
    press(page, "Add hours")
    for day in ("Tue", "Wed"):
        page.get_by_label(day).check()
    double_tap(page, "Save the rules")
    page.get_by_label("Name").fill("Ada L")
    for name in ("Rename", "Withdraw"):
        double_tap(page, name)
    press(page, "Remove…")
    double_tap(page, "Remove for good")
    done = ["allowed until 2999-01-31; Tue-Wed 00:00-24:00", "renamed from ada", "badge withdrawn", "removed"]
    assert [entry.what for entry in gate.log(name="Ada L")][2:] == done
    press(page, "Set many from a sheet")
    upload(page, "name,until\nben,2999-01-01")
    double_tap(page, "Store these changes")
    open_member(page, "ben")
    press(page, "Their data")
    press(page, "Erase…")
    double_tap(page, "Erase for good")


def test_a_download_after_the_session_has_ended_asks_to_sign_in(door, page, visit):
    visit(door)
    press(page, "Log")
    page.context.clear_cookies()
    press(page, "Download CSV")
    expect(page.get_by_label("Password")).to_be_visible()


def test_the_log_finds_part_of_a_name_and_offers_those_who_are_gone(wire, page, visit, sees):
    back, gate = wire.add("back"), wire.leader.gate
    gate.rename("ada", "Ada Lovelace")
    audit.record(back.database, "accept", "ben", "match")
    wire.settle(back)
    gate.remove("Ada Lovelace")
    wire.leader.building.revoke("back")
    visit(wire.leader.site)
    press(page, "Log")
    press(page, "Filter")
    assert page.locator("#names option").evaluate_all("all => all.map((each) => each.value)") == ["Ada Lovelace", "ben"]
    page.get_by_label("Name, or part").fill("LOVE")
    press(page, "Show")
    expect(page.locator(".entries strong")).to_have_text(["Ada Lovelace"] * 3)
    page.get_by_label("Name, or part").fill("")
    page.locator("[name=door]").select_option("back")
    press(page, "Show")
    expect(page.locator(".entries strong")).to_have_text(["ben", "Joined front as back"])


def test_a_member_who_cannot_get_in_is_not_shown_as_active(wire, page, visit, sees):
    wire.add("back")
    gate = wire.leader.gate
    gate.allow("ben", doors="back")
    wire.leader.building.revoke("back")
    gate.enroll("twice", voice("ada-enrol"))
    visit(wire.leader.site)
    press(page, "Members")
    expect(page.locator(".badge")).to_have_text(["Sounds like another", "No door", "Sounds like another"])
    sees("No door")
    open_member(page, "ada")
    sees("They sound like twice")
    assert "ben: None of their doors" in wire.leader.site.run("list").stderr
    gate.remove("twice")
    open_member(page, "ben")
    page.get_by_label("Every door").check()
    press(page, "Save the rules")
    press(page, "Members")
    expect(page.locator(".badge")).to_have_text(["Active", "Active"])
    assert [entry.what for entry in gate.log(name="ben")][1:] == ["allowed at back", "allowed at every door"]


@pytest.mark.parametrize("at_the_follower", [False, True])
def test_a_follower_explains_what_only_the_leader_knows(wire, page, visit, sees, at_the_follower):
    wire.leader.gate.store.add_consent("ada", "Signed")
    back = wire.add("back")
    wire.leader.gate.allow("ben", doors="front")
    audit.record(back.database, "reject", None, "no_match")
    wire.settle(back)
    visit(back.site if at_the_follower else wire.leader.site)
    sees("members of other doors are not known there")
    open_member(page, "ada")
    sees("Only the leader keeps this" if at_the_follower else "Signed")


def test_trust_clock_at_a_follower_points_to_the_leader_if_the_fault_is_there(wire):
    back = wire.add("back")
    clock.note_time(wire.leader.database, time.time() + 86_400)
    wire.settle(back)
    assert_refused(back.site.run("trust-clock"), "at the leader")
    wire.leader.gate.trust_clock()
    wire.settle(back)
    assert clock.clock_fault(back.database) is None
    back.site.ok("trust-clock")


def test_an_error_keeps_the_chosen_file_and_names_no_option(door, page, visit, sees):
    visit(door)
    press(page, "Members")
    press(page, "Enrol someone")
    page.get_by_label("From a voice memo").check()
    page.get_by_label("This person agrees").check()
    page.locator("[name=recording]").set_input_files(voice("ada-enrol"))
    page.get_by_label("Name").fill("ben")
    press(page, "Enrol")
    sees("ben is already enrolled")
    assert "--" not in page.get_by_role("alert").inner_text()
    page.get_by_label("Name").fill("cleo")
    press(page, "Enrol")
    sees("Enrolled cleo")


def test_meter_labels_stay_whole_in_a_large_font(door, page, visit):
    door.gate()
    visit(door)
    expect(page.locator(".meter")).to_have_count(2)
    page.evaluate("document.querySelectorAll('.meter').forEach((each) => each.style.fontSize = '22px')")
    heights = page.locator(".meter > span:first-child").evaluate_all("all => all.map((each) => each.offsetHeight)")
    assert max(heights) < 2 * 22
