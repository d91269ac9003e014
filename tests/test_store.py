"""The store's formats, and what a restore or an import may bring back."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.building_parts import enrol
from tests.parts import PROJECT, assert_refused, audio, voice
from voicegate import MemberError, StoreError
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.store import database, records
from voicegate.store.migrations import FORMAT_VERSION, statements_between
from voicegate.store.permit import Permit

ADA, BEN = voice("ada-try"), voice("ben-try")
STORES = PROJECT / "tests/stores"


def placed(site, version):
    site.store.mkdir()
    return shutil.copy(STORES / f"format-{version}.db", site.store / "voicegate.db")


def contents(path):
    with closing(sqlite3.connect(path)) as raw:
        raw.row_factory = sqlite3.Row
        tables = [row["name"] for row in raw.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {table: list(map(dict, raw.execute(f"SELECT * FROM {table}"))) for table in tables}


def execute(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as raw:
        return [raw.execute(statement).fetchall() for statement in statements][-1]


def test_a_store_of_format_3_opens_whole(site, speaker_model):
    """Its voices are synthetic. Chloé's digits and her answer are the French prompts, slowed down."""
    placed(site, 3)
    site.set(gate={"name": "front"}, voice={"frontend": None, "model": str(speaker_model)})
    assert "lock" in site.ok("keys", "list") and "back" in site.ok("building", "status")
    with site.open() as gate:
        ada, ben, _ = gate.members()
        assert (ada.badges, ada.consent.endswith("signed form"), ben.enabled) == (("0004711",), True, False)
        assert (str(ben.permit), len(ben.doors)) == ("from 2020-01-01; until 2999-01-01; Mon-Fri 08:00-18:00", 2)
        assert [(each.name, each.badges) for each in gate.waiting()] == [("waiting", ("12345",))]
        gone = [each for each in records.everyone(gate.store.database).values() if each.is_removed]
        assert sorted((each.is_erased, each.had_name("erased")) for each in gone) == [(False, False), (True, True)]
        assert len(gate.log()) == 20
        gate.enable("ben")
        gate.allow("ben", hours="always")
        assert [gate.verify(each).speaker for each in (ADA, BEN)] == ["ada", "ben"]
    with site.set(gate={"mode": "challenge"}).open() as gate:
        session = gate.session(draw_code=lambda: "402738")
        events = session.request() + session.feed(audio(STORES / "format-3-answer.ogg")) + session.finish()
        assert [event.speaker for event in events if event.topic == "decision"] == ["Chloé"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_an_older_format_opens_whole(site, version):
    path = placed(site, version)
    before = contents(path)
    assert site.verify(ADA)[0]["speaker"] == "ada"
    assert "enrolled" in site.ok("log")
    assert "lock" in site.ok("keys", "list")
    after = contents(path)
    with site.open() as gate:
        members, known = gate.members(), records.everyone(gate.store.database).values()
    uids = {member.name.casefold(): member.uid for member in members}
    for row, member in zip(sorted(before.pop("members"), key=lambda row: row["key"]), members, strict=True):
        permit = Permit().changed(row.get("starts"), row["expires"], row.get("hours", "").splitlines() or None)
        doors = row.get("doors") and tuple(json.loads(row["doors"]))
        assert (member.name, member.enabled, member.enrolled) == (row["name"], row["enabled"], row["enrolled"])
        assert (member.permit, member.doors, member.consent) == (permit, doors, row.get("consent"))
        assert member.uid == row.get("uid", member.uid)
    removed = {(row["name"], row["time"]) for row in before.pop("removed", [])}
    assert removed == {(each.name.value, each.removed.value) for each in known if each.is_removed}
    former_names = {(row["uid"], row["key"]) for row in before.pop("former_names", [])}
    assert former_names == {(each.uid, key) for each in known for key in each.former_names}
    for table, rows in before.items():
        if table in ("voiceprints", "learnt"):
            rows = [row | {"member": uids.get(row["member"])} for row in rows]
        if table == "voiceprints":
            assert [(row.pop("frontend"), row.pop("staged")) for row in rows] == [
                (row["model"], 0) for row in after[table]
            ]
        assert all(any(row.items() <= now.items() for now in after[table]) for row in rows), table
    assert execute(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]


def test_a_migration_keeps_status_expiry_lockouts_and_removals(site):
    execute(
        placed(site, 1),
        "UPDATE members SET enabled = 0, expires = '2999-03-31'",
        "INSERT INTO lockouts VALUES ('ada', 9, unixepoch())",
        "INSERT INTO audit VALUES ('change', 3, unixepoch(), 'Ben', 'removed', NULL, NULL)",
    )
    with site.open() as gate:
        assert (gate.member("ada").barred, str(gate.member("ada").permit)) == ("disabled", "until 2999-03-31")
        assert list(gate.lockouts()) == ["ada"]
        assert [each.name.value for each in records.everyone(gate.store.database).values() if each.is_removed] == [
            "Ben"
        ]


def test_a_migration_that_fails_at_any_step_changes_nothing(site, monkeypatch):
    path, statements = placed(site, 1), statements_between(1, FORMAT_VERSION)
    before = path.read_bytes()
    for done in range(len(statements) + 1):
        monkeypatch.setattr(database, "statements_between", lambda *_, done=done: [*statements[:done], "no such step"])
        with pytest.raises(StoreError):
            site.open()
        assert path.read_bytes() == before


def test_a_newer_store_or_backup_is_refused(door, gate):
    gate.backup(door.folder / "copy.db")
    execute(door.folder / "copy.db", "PRAGMA user_version = 99")
    assert_refused(door.run("restore", "copy.db", "--replace"), "newer", "upgrade")
    execute(door.store / "voicegate.db", "PRAGMA user_version = 99")
    assert_refused(door.run("list"), "newer", "upgrade")


def test_a_commit_is_synced_to_the_end(gate):
    assert gate.store.database.query("PRAGMA synchronous") == [(3,)]


@pytest.mark.slow
def test_200_kills_during_enrolment_lose_no_member(door):
    done = subprocess.run(
        [sys.executable, "-m", "tests.kill_enrolments", door.config], env=door.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["kills_in_mid_write"] >= 20
    assert [line["speaker"] for line in door.verify(ADA, BEN)] == ["ada", "ben"]


@pytest.mark.parametrize(("out", "back"), [("backup", "restore"), ("export", "import")])
def test_nobody_shut_out_comes_back_unless_named(door, gate, out, back):
    door.ok(out, "copy.db")
    gate.rename("ada", "Ada L")
    gate.remove("Ada L")
    gate.disable("ben")
    for _ in range(2):
        assert "Held back: ada (removed), ben (disabled)" in door.ok(back, "copy.db", "--replace")
        assert [gate.verify(each).accepted for each in (ADA, BEN)] == [False, False]
    assert len(contents(door.store / "voicegate.db")["voiceprints"]) == 1
    assert_refused(door.run(back, "copy.db", "--replace", "--readmit", "eve"), "'eve'")
    assert "Held back: ben (disabled)" in door.ok(back, "copy.db", "--replace", "--readmit", "ADA")
    assert [gate.verify(each).accepted for each in (ADA, BEN)] == [True, False]


def test_a_new_holder_of_a_name_does_not_bring_the_old_one_back(door, gate):
    gate.backup(door.folder / "old.db")
    gate.remove("ada")
    gate.rename("ben", "ada")
    assert gate.restore(door.folder / "old.db", replace=True).held_back == {"ada": "removed"}
    assert not gate.verify(ADA).accepted


def test_an_expiry_and_a_disabling_outlast_a_chain_of_restores(door, gate):
    gate.backup(door.folder / "both.db")
    shutil.copy(door.folder / "both.db", door.folder / "ben.db")
    execute(door.folder / "ben.db", "DELETE FROM members WHERE key = 'ada'", "DELETE FROM voiceprints WHERE id = 1")
    gate.expire("ben", "2020-01-01")
    gate.disable("ada")
    assert gate.restore(door.folder / "ben.db", replace=True).held_back == {"ben": "expired"}
    assert gate.restore(door.folder / "both.db", replace=True).held_back == {"ada": "disabled", "ben": "expired"}


def test_a_backup_of_format_1_respects_a_later_removal_and_stays_as_it_is(site):
    placed(site, 1)
    copy = shutil.copy(STORES / "format-1.db", site.folder / "old.db")
    site.ok("rename", "ada", "Ada L")
    site.ok("remove", "Ada L")
    assert "ada (removed)" in site.ok("restore", copy)
    assert site.names() == []
    assert copy.read_bytes() == (STORES / "format-1.db").read_bytes()


def test_a_lost_store_says_whom_the_backup_admits_and_remembers_its_removals(door, gate, new_site):
    gate.export(door.folder / "both.db")
    gate.remove("ben")
    gate.backup(door.folder / "copy.db")
    other = new_site()
    said = other.ok("restore", door.folder / "copy.db")
    assert "cannot know" in said
    assert "has entries up to" in said
    assert "    ada\n" in said
    assert "ben (removed)" in other.ok("import", door.folder / "both.db", "--replace")


@pytest.mark.parametrize(("out", "back"), [("backup", "restore"), ("export", "import")])
def test_limits_set_since_a_copy_stay(door, gate, out, back):
    door.ok(out, "copy.db")
    gate.allow("ada", hours="Tue 06:00-09:00")
    gate.expire("ben", "2999-01-01")
    assert "Kept the newer limits of: ada, ben" in door.ok(back, "copy.db", "--replace")
    assert [str(member.permit) for member in gate.members()] == ["Tue 06:00-09:00", "until 2999-01-01"]


def test_a_restore_names_whom_it_erases_and_takes_no_export(door, gate):
    gate.remove("ben")
    gate.backup(door.folder / "copy.db")
    gate.export(door.folder / "ada.db", "ada")
    gate.enroll("zed", voice("ben-enrol"))
    assert_refused(door.run("restore", "ada.db", "--replace"), "voicegate import")
    assert "Erased, as the backup lacks them: zed" in door.ok("restore", "copy.db", "--replace")
    assert "erased" in gate.log(name="zed")[-1].what


def test_a_damaged_voiceprint_does_not_make_the_store_forget_whom_it_kept_out(door, gate):
    gate.store.database.set_setting("console_password", "hash")
    gate.backup(door.folder / "copy.db")
    gate.remove("ben")
    gate.disable("ada")
    execute(door.store / "voicegate.db", "UPDATE voiceprints SET arrays = substr(arrays, 1, 99)")
    assert "Held back: ada (disabled), ben (removed)" in door.ok("restore", "copy.db")
    assert (gate.verify(ADA).reason, gate.store.database.setting("console_password")) == ("disabled", "hash")


@pytest.mark.parametrize("shut_out", ["remove", "disable"])
def test_a_former_name_brings_nobody_back(door, gate, new_site, shut_out):
    (people := door.folder / "people").mkdir()
    shutil.copy(voice("ada-enrol"), people / "ada.ogg")
    with new_site().open() as other:
        other.enroll_folder(people)
        other.export(door.folder / "other.db")
    gate.rename("ada", "Ada L")
    getattr(gate, shut_out)("Ada L")
    assert gate.enroll_folder(people).enrolled == []
    assert gate.import_members(door.folder / "other.db").admitted == []
    assert not gate.verify(ADA).accepted


def test_a_removal_during_enrolment_stands(gate):
    enrolling = gate.begin_enrolment("ada", replace=True)
    enrolling.add(voice("ada-enrol"))
    gate.remove("ada")
    with pytest.raises(MemberError, match="removed"):
        enrolling.finish()
    assert [member.name for member in gate.members()] == ["ben"]


def test_an_unexpected_error_of_sqlite_is_not_called_corruption(gate):
    with pytest.raises(StoreError) as raised:
        gate.store.database.query("INSERT INTO meta VALUES ('revision', 'twice')")
    assert raised.value.name == "store_error" and "restore" not in str(raised.value)


def test_a_store_that_lacks_a_table_is_corrupt_and_is_mended_by_a_restore(door, gate):
    gate.backup(door.folder / "copy.db")
    gate.disable("ada")
    execute(door.store / "voicegate.db", "DROP TABLE learnt")
    assert_refused(door.run("run", "--input", ADA), "corrupt", "restore")
    assert "ada (disabled)" in door.ok("restore", "copy.db")
    assert door.verify(BEN)[0]["speaker"] == "ben"


def test_a_change_to_one_member_prepares_no_other_again(gate, monkeypatch):
    before, prepared, prepare = gate.door.roster(), [], MfccModel.codebooks
    monkeypatch.setattr(MfccModel, "codebooks", lambda *given: prepared.append(len(given[1])) or prepare(*given))
    gate.allow("ada", until="2999-01-01")
    gate.disable("ben")
    assert gate.door.roster() is before
    gate.rename("ben", "Ben B")
    assert (gate.door.roster().names, prepared) == (["ada", "Ben B"], [])
    enrol(gate, "ada", "add")
    assert (gate.verify(ADA).speaker, gate.verify(BEN).reason, prepared) == ("ada", "disabled", [2])
