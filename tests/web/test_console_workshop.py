"""These tests use the console's badges, sheet and pages of personal data in Chromium, at the size of a phone."""

from pathlib import Path

from playwright.sync_api import expect

from tests.parts import eventually, voice
from tests.web.consoles import press
from voicegate.client import request_attempt
from voicegate.store import audit


def open_member(page, name):
    press(page, "Members")
    page.locator("main a").get_by_text(name, exact=True).click()


def test_a_badge_is_learnt_at_the_door_typed_in_and_withdrawn(door, gate, page, visit, sees):
    gate.allow("ben", badges="555")
    visit(door)
    open_member(page, "ada")
    press(page, "Show a badge at the door")
    sees("The gate is not running")
    door.gate()
    request_attempt(door.endpoint, badge="111")  # This comes too early to count.
    for number, seen in (("555", "belongs to ben"), ("0004211337", "The badge 0004211337 was shown")):
        press(page, "Try again")
        expect(page.locator("main")).to_contain_text("Show the badge at front now")
        request_attempt(door.endpoint, badge=number)
        sees(seen)
    press(page, "Give it to them")
    sees("Gave ada the badge")
    for number, seen in (("555", "belongs to 'ben'"), ("04:a2:b3:c4", "04A2B3C4")):
        page.get_by_label("A badge's number").fill(number)
        press(page, "Add")
        sees(seen)
    page.get_by_label("Withdraw the badge 04A2B3C4").click()
    sees("Withdrew the badge")
    assert gate.member("ada").badges == ("0004211337",)


def upload(page, text):
    page.get_by_label("A CSV file").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()})
    page.get_by_label("Disable those").check()
    press(page, "Show the changes")


def test_a_sheet_is_shown_first_and_someone_in_it_enrols_later(door, gate, page, visit, sees):
    visit(door)
    press(page, "Members")
    press(page, "Set many from a sheet")
    upload(page, "name;until\nada;01/02/2027\nben;soon\n")
    sees("Row 3: 'soon' is not a whole date")
    expect(page.get_by_role("alert")).to_contain_text("Row 2: '01/02/2027' could be")
    upload(page, "Dues\nName;Until;Hours\nADA;31.12.2999;\n<i>Cleo</i>;1.1.2999;Sat\n")
    sees("until never → 2999-12-31")
    sees("in no row: ben")
    assert gate.member("ben").enabled
    gate.expire("ada", "2500-01-01")
    press(page, "Store these changes")
    sees("Something changed meanwhile")
    press(page, "Store these changes")
    sees("Stored the sheet")
    assert [(each.enabled, str(each.permit)) for each in gate.members()] == [
        (True, "until 2999-12-31"),
        (False, "always"),
    ]

    gate.remove("ben")
    open_member(page, "<i>Cleo</i>")
    sees("They have yet to enrol")
    press(page, "Enrol them")
    sees("They keep their rules")
    gate.rename("<i>Cleo</i>", "<i>Cleopatra</i>")  # The open form must not make a second person, with no limits.
    page.get_by_label("From a voice memo").check()
    page.get_by_label("This person agrees").check()
    page.locator("[name=recording]").set_input_files([voice("ben-enrol")] * 10)
    press(page, "Enrol")
    sees("The upload was not kept")
    assert str(gate.member("<i>Cleopatra</i>").permit) == "until 2999-01-01; Sat 00:00-24:00"
    page.goto(page.url.partition("/member")[0] + "/sheet")
    with page.expect_download() as saved:
        press(page, "Download today's sheet")
    assert gate.apply_sheet(saved.value.path()).changes == []


def test_someone_who_has_left_sees_their_data_and_is_erased(door, gate, page, visit, sees):
    gate.rename("ada", "Zebulon")
    audit.record(gate.store.database, "accept", "Zebulon", "match")
    visit(door)
    open_member(page, "Zebulon")
    press(page, "Their data")
    sees("Earlier names")
    gate.remove("Zebulon")
    gate.allow("zebulon", new=True)  # This is someone else, who must stay.
    press(page, "Members")
    press(page, "No longer members (1)")
    sees("No longer members")
    page.get_by_role("link", name="Zebulon", exact=True).click()
    sees("Removed on")
    with page.expect_download() as saved:
        press(page, "Download it for them")
    assert "accept  Zebulon" in Path(saved.value.path()).read_text()
    press(page, "Erase…")
    sees("even by a restore")
    press(page, "Erase for good")
    sees("They are erased")
    assert "Zebulon" not in page.content() and [each.name for each in gate.waiting()] == ["zebulon"]
    eventually(lambda: b"Zebulon" not in (door.store / "voicegate.db").read_bytes())
