"""The store's formats, and what a restore or an import may bring back."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.parts import PROJECT, assert_refused, voice
from voicegate import StoreError
from voicegate.store import database
from voicegate.store.migrations import FORMAT_VERSION, statements_after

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


@pytest.mark.parametrize("version", [1])
def test_a_store_of_each_format_opens_whole(site, version):
    path = placed(site, version)
    before = contents(path)
    assert site.verify(ADA)[0]["speaker"] == "ada"
    assert "enrolled" in site.ok("log")
    assert "lock" in site.ok("keys", "list")
    after = contents(path)
    for table, rows in before.items():
        assert all(any(row.items() <= now.items() for now in after[table]) for row in rows), table
    assert execute(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]


def test_a_migration_keeps_status_expiry_lockouts_and_removals(site):
    execute(
        path := placed(site, 1),
        "UPDATE members SET enabled = 0, expires = '2999-03-31'",
        "INSERT INTO lockouts VALUES ('ada', 9, unixepoch())",
        "INSERT INTO audit VALUES ('change', 3, unixepoch(), 'Ben', 'removed', NULL, NULL)",
    )
    with site.open() as gate:
        assert (gate.member("ada").barred, str(gate.member("ada").permit)) == ("disabled", "until 2999-03-31")
        assert list(gate.lockouts()) == ["ada"]
    assert [row["name"] for row in contents(path)["removed"]] == ["Ben"]


def test_a_migration_that_fails_at_any_step_changes_nothing(site, monkeypatch):
    path, statements = placed(site, 1), statements_after(1)
    before = path.read_bytes()
    for done in range(len(statements) + 1):
        monkeypatch.setattr(database, "statements_after", lambda _, done=done: [*statements[:done], "no such step"])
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
    gate.export(door.folder / "ben.db", ["ben"])
    gate.expire("ben", "2020-01-01")
    gate.disable("ada")
    assert gate.restore(door.folder / "ben.db", replace=True).held_back == {"ben": "expired"}
    assert gate.restore(door.folder / "both.db", replace=True).held_back == {"ada": "removed", "ben": "expired"}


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
    assert "dates from" in said
    assert "    ada\n" in said
    assert "ben (removed)" in other.ok("import", door.folder / "both.db", "--replace")
