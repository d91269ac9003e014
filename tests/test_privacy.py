"""These tests erase people and look for their names in every door's store, show them their data, and age the log."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest

from tests.building_parts import enrol
from tests.parts import PROJECT, assert_refused, audio, pcm, voice
from voicegate import MemberError
from voicegate.store import audit, lockouts

NAMES = rb"(?i)zebulon|quixote|9081726354"


def traces(site):
    return [found for path in site.store.iterdir() for found in re.findall(NAMES, path.read_bytes())]


def visit(database, name, times=1):
    for _ in range(times):
        audit.record(database, "accept", name, "match")
        audit.record(database, "reject", None, "no_match", nearest=name)
        audit.record(database, "accept", "ben", "match")
    lockouts.save(database, name, 3)


def with_a_past(gate):
    """Ada becomes Zebulon and then Quixote, with a long log, a badge and a note that names her."""
    gate.rename("ada", "Zebulon")
    gate.allow("Zebulon", badges="9081726354", until="2999-01-01")
    gate.store.add_consent("Zebulon", "Zebulon signed")
    with gate.store.database.transaction():
        visit(gate.store.database, "Zebulon", 300)
    gate.rename("Zebulon", "Quixote")


def test_no_byte_of_any_name_is_left_and_no_copy_brings_them_back(door, gate):
    with_a_past(gate)
    gate.backup(door.folder / "backup")
    gate.export(door.folder / "export")
    assert_refused(door.run("erase", "Quixote"), "--yes")
    assert_refused(door.run("erase", "Zebulon", "--yes"), "now called 'Quixote'")
    assert_refused(door.run("erase", "nobody", "--yes"), "holds nothing")
    assert traces(door)
    assert "Erased Quixote" in door.ok("erase", "quixote", "--yes")
    assert (traces(door), len(gate.log(outcome="accept")), len(gate.log(name="ben", outcome="accept"))) == (
        [],
        600,
        300,
    )

    assert_refused(door.run("restore", "backup", "--replace", "--readmit", "Quixote"), "erased")
    for command in ("restore", "import"):
        assert "Left out 1 who had been erased" in door.ok(
            command, "backup" if command == "restore" else "export", "--replace"
        )
        assert (traces(door), door.names(), len(gate.log(outcome="accept"))) == ([], ["ben"], 600)
    assert gate.verify(voice("ada-try")).speaker is None


def test_someone_who_comes_back_or_takes_the_name_keeps_their_own_log(door, gate):
    with_a_past(gate)
    enrol(gate, "Zebulon")
    visit(gate.store.database, "Zebulon")
    gate.backup(door.folder / "backup")
    gate.erase("Quixote")
    enrol(gate, "Quixote")
    visit(gate.store.database, "Quixote")
    gate.restore(door.folder / "backup", replace=True)
    assert [len(gate.log(name=name, outcome="accept")) for name in ("Zebulon", "Quixote")] == [1, 1]


@pytest.mark.parametrize("former", [["Zebulon"], ["Sam", "--former"]])
def test_a_former_member_is_shown_and_erased_apart_from_whoever_has_their_name_now(wire, former):
    door, gate = wire.leader.site, wire.leader.gate
    for name in ("Zebulon", "Sam"):
        enrol(gate, name)
        visit(gate.store.database, name, 1 if name == "Sam" else 2)
        if name == "Zebulon":
            gate.rename(name, "Sam")
            gate.remove("Sam")
    present, removed = door.ok("data", "Sam"), door.ok("data", *former)
    assert (present.count("accept  Sam"), removed.count("accept  Sam")) == (1, 2)
    assert "zebulon" in removed and "zebulon" not in present.lower()
    wire.settle(back := wire.add("back"))
    door.ok("erase", *former, "--yes")
    for each in (back, wire.add("side"), back):
        wire.settle(each)
        assert (traces(door), traces(each.site), each.names) == ([], [], ["ada", "ben", "Sam"])
    assert len(gate.log(name="Sam", outcome="accept")) == 1
    assert_refused(door.run("erase", "Sam", "--former", "--yes"), "Nobody who was removed")


def test_a_member_who_was_renamed_to_a_removed_ones_name_is_not_given_their_log(door, gate):
    enrol(gate, "Zebulon")
    visit(gate.store.database, "Zebulon")
    gate.remove("Zebulon")
    gate.rename("ada", "Zebulon")
    assert [each.what for each in gate.personal_data("Zebulon").log if each.what in ("match", "removed")] == []
    assert_refused(door.run("erase", "Zebulon", "--former", "--yes"), "another name for the moment")
    gate.rename("Zebulon", "ada")
    gate.erase("Zebulon", former=True)
    assert (door.names(), [each for each in gate.log() if each.name == "Zebulon"]) == (["ada", "ben"], [])


def test_every_enrolment_under_the_name_is_erased_even_if_removed(door, gate):
    for _ in range(2):
        enrol(gate, "Zebulon")
        visit(gate.store.database, "Zebulon")
        gate.remove("Zebulon")
    gate.allow("Zebulon", new=True)
    gate.rename("Zebulon", "Quixote")
    gate.erase("Quixote")
    assert (traces(door), door.names()) == ([], ["ada", "ben"])


@pytest.mark.parametrize("number", [1, 2])
def test_a_member_from_an_earlier_format_leaves_no_name_and_stays_out(site, number):
    site.store.mkdir()
    shutil.copy(old := PROJECT / f"tests/stores/format-{number}.db", site.store / "voicegate.db")
    with site.open() as gate:
        name, *others = site.names()
        gate.erase(name)
        gate.restore(old, replace=True)
        assert site.names() == others
        # So short a name may occur by chance among a voiceprint's bytes, or in a hash.
        assert not re.search(rf"(?i)\b{name}\b", "".join(gate.store.database.connection.iterdump()))


def test_an_erasure_reaches_every_door_and_outlives_the_leaders_store(wire):
    leader = wire.leader
    leader.gate.rename("ada", "Zebulon")
    back, side, away = map(wire.add, ("back", "side", "away"))
    for each in (leader, back, side, away):
        visit(each.database, "Zebulon", 3)
    leader.gate.allow("Zebulon", doors=["back", "away"], badges="9081726354")
    leader.gate.backup(backup := leader.site.folder / "backup")
    leader.gate.rename("Zebulon", "Quixote")
    for each in (back, side):
        wire.settle(each)
    visit(back.database, "Quixote")
    with pytest.raises(MemberError, match="leader"):
        back.gate.erase("Quixote")

    leader.gate.erase("Quixote")
    assert {(each.door, each.change) for each in leader.building.unheard()} == {
        (name, "erased") for name in ("back", "side", "away")
    }
    for each in (back, side):
        wire.settle(each)
        assert (traces(each.site), traces(leader.site), each.names) == ([], [], ["ben"])
    assert "away has not heard of an erasure" in leader.site.run("list").stderr

    leader.lose_store()
    leader.gate.restore(backup)
    assert "Zebulon" in leader.names
    for each in (back, away, side):
        assert wire.state(each) == "in_step"
    assert [traces(each.site) for each in (leader, back, side, away)] == [[]] * 4
    assert (leader.building.unheard(), leader.names, away.names) == ([], ["ben"], ["ben"])
    assert len(leader.gate.log(door="away", outcome="accept")) == 6


def test_the_journal_gets_no_name(door):
    with (door.folder / "journal").open("w+") as journal:
        stream = os.fstat(journal.fileno())
        env = door.env | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        subprocess.run(door.command("run", "--input", "-"), input=pcm(audio(voice("ada-try"))), stderr=journal, env=env)
    logged = (door.folder / "journal").read_text()
    assert "accept a member" in logged and "ada" not in logged.replace(str(door.folder), "")


def test_a_member_is_given_all_their_data_and_nobody_elses(door, gate):
    with_a_past(gate)
    audit.record(gate.store.database, "reject", "Quixote", "no_match", nearest="ben")
    audit.record(gate.store.database, "reject", "ben", "no_match", nearest="Quixote")
    text = door.ok("data", "quixote")
    for fact in (
        "Earlier names: ada, zebulon",
        "until 2999-01-01",
        "Badges: 9081726354",
        "Zebulon signed",
        "s of speech",
        "in a row: 3",
    ):
        assert fact in text
    assert text.count("accept  Quixote") == 300 and not re.search(r"\bben\b", text)
    assert len(json.loads(door.ok("data", "Quixote", "--json"))["nearest"]) == 301
    gate.remove("Quixote")
    assert "Removed on" in door.ok("data", "Zebulon")
    gate.erase("Zebulon")
    assert_refused(door.run("data", "Quixote"), "holds nothing")


def test_old_entries_go_even_at_an_idle_door_and_no_backup_brings_them_back(door, monkeypatch):
    long_ago = time.time() - 40 * 86_400
    with door.open() as gate:
        audit.append(gate.store.database, audit.Entry(long_ago, "accept", "Zebulon", "match"))
        gate.backup(door.folder / "backup")
    with door.set(store={"log_days": 30}).open() as gate:
        assert gate.log(outcome="accept") == [] and traces(door)
        door.gate()[0].kill()
        assert not traces(door)
        gate.restore(door.folder / "backup", replace=True)
        assert not traces(door) and len(gate.log(name="ada")) == 1

        # Once every entry has gone, a backup is still a backup, and still this store's own.
        monkeypatch.setattr(time, "time", lambda: long_ago + 100 * 86_400)
        gate.backup(door.folder / "empty log")
        assert gate.log() == [] and gate.restore(door.folder / "empty log", replace=True).knew_removals
