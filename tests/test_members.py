"""Enrolling, verifying and managing members through the CLI."""

import csv
import io
import json
import re
import sqlite3
import stat
import unicodedata
from datetime import date, timedelta

from tests.parts import assert_refused, voice

ADA, BEN, STRANGER = voice("ada-try"), voice("ben-try"), voice("stranger-try")


def test_verify_exit_codes_and_lines(door):
    before = (door.store / "voicegate.db").read_bytes()
    assert [door.run("verify", *files).returncode for files in ([ADA, BEN], [ADA, STRANGER])] == [0, 1]
    accepted, rejected = door.verify(ADA, STRANGER)
    assert accepted.keys() >= {"file", "decision", "speaker", "reason", "score", "speech_seconds"}
    assert (accepted["speaker"], rejected["speaker"], rejected["reason"]) == ("ada", None, "no_match")
    assert [line["speaker"] for line in door.verify(ADA, BEN, "--claim", "BEN")] == [None, "ben"]
    assert_refused(door.run("verify", ADA, "nowhere.wav"), "nowhere.wav")
    assert_refused(door.run("verify", ADA, "--claim", "eve"), "eve", "not enrolled")
    assert (door.store / "voicegate.db").read_bytes() == before


def test_reading_an_absent_store_creates_nothing(site):
    assert site.names() == []
    assert_refused(site.run("verify", ADA), "Nobody is enrolled")
    assert not site.store.exists()


def test_a_member_is_never_overwritten_unasked(door):
    assert_refused(door.run("enroll", "ADA", voice("ben-enrol")), "--add", "--replace")
    assert_refused(door.run("enroll", "eve", voice("ben-enrol"), "--add"), "not enrolled")
    assert_refused(door.run("enroll", "ada", ADA, "--replace"), "Too little")
    for files, option, count in [([ADA, ADA], "--add", 2), ([voice("ada-enrol")], "--replace", 1)]:
        door.ok("enroll", "ada", *files, option)
        assert json.loads(door.ok("list", "--json"))[0]["voiceprints"] == count
        assert [line["speaker"] for line in door.verify(ADA, STRANGER)] == ["ada", None]


def test_enrolment_warns_of_a_voice_under_another_name(door):
    done = door.run("enroll", "double", voice("ben-enrol"))
    assert "sounds like 'ben'" in done.stderr
    assert "'ada'" not in done.stderr


def test_names_are_text(door, gate):
    before = "ada"
    for name in ["李雷", "../x", "[red]x[/blue]", "=1+1", "'; DROP TABLE members; --", "José Núñez"]:
        gate.rename(before, before := name)
        assert name in door.ok("list")
    assert [path.name for path in door.store.iterdir()] == ["voicegate.db"]
    door.ok("remove", unicodedata.normalize("NFD", "josé núñez"))
    door.ok("enroll", "=1+1", voice("ada-enrol"))
    assert door.names() == ["=1+1", "ben"]
    assert "'=1+1" in [row["name"] for row in csv.DictReader(io.StringIO(door.ok("log", "--csv")))]
    for bad in ("", "a\nb", "x" * 65, "\u200b\u200d", "\u3164", "\u2800 \ufe0f"):
        assert_refused(door.run("enroll", bad, voice("ada-enrol")), "name")
        assert_refused(door.run("rename", "ben", bad), "name")


def test_a_rename_keeps_voiceprints_rules_and_history(door, gate):
    gate.allow("ada", until="2999-01-01", hours="00:00-24:00")
    assert_refused(door.run("rename", "ada", "BEN"), "already enrolled")
    assert_refused(door.run("rename", "eve", "x"), "not enrolled")
    door.ok("rename", "ada", "Ada")
    door.ok("rename", "ADA", "Ada L")
    assert gate.verify(ADA).speaker == "Ada L"
    assert str(gate.member("ada l").permit) == "until 2999-01-01; Mon-Sun 00:00-24:00"
    assert [entry.what.split()[0] for entry in gate.log(name="Ada L")] == ["enrolled", "allowed", "renamed", "renamed"]
    assert gate.log(name="ada") == []


def test_the_store_is_private_and_removal_erases_the_voiceprint(door):
    path = door.store / "voicegate.db"
    assert (stat.S_IMODE(door.store.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (0o700, 0o600)
    with sqlite3.connect(path) as raw:
        ada, ben = (row[0] for row in raw.execute("SELECT arrays FROM voiceprints ORDER BY id"))
    pieces = [piece for start in range(0, len(ada), 500) if (piece := ada[start : start + 32]) not in ben]
    assert sum(piece in path.read_bytes() for piece in pieces) > 100
    door.ok("remove", "ada")
    left = b"".join(file.read_bytes() for file in door.store.iterdir())
    assert not any(piece in left for piece in pieces)
    assert door.verify(ADA)[0]["decision"] == "reject"


def test_disable_enable_and_expiry(door):
    today = date.today()
    for command, reason in [
        (["disable", "ada"], "disabled"),
        (["enable", "ada"], "match"),
        (["expire", "ada", today - timedelta(1)], "expired"),
        (["expire", "ada", today + timedelta(1)], "match"),
    ]:
        door.ok(*command)
        assert door.verify(ADA)[0]["reason"] == reason
    assert_refused(door.run("expire", "ada", "01/02/2030"), "YYYY-MM-DD")


def test_the_log_filters_and_is_bounded(door):
    door.set(store={"log_entries": 10})
    gate, subscriber = door.gate()
    for recording in [ADA, *[STRANGER] * 12]:
        gate.hear(recording)
        subscriber.next("decision")
    kinds = [entry["kind"] for entry in json.loads(door.ok("log", "--json"))]
    assert (kinds.count("accept"), kinds.count("reject")) == (1, 10)
    ada = json.loads(door.ok("log", "--json", "--name", "Ada", "--since", "1d", "--until", date.today()))
    assert [entry["what"] for entry in ada] == ["enrolled", "match"]
    assert door.ok("log", "--until", "2020-01-01") == ""
    assert re.fullmatch(
        r"\w{3} [\d-]{10} [\d:]{8} +accept +ada +match, score [\d.]+ against .*\n",
        door.ok("log", "--outcome", "Accept"),
    )
    assert len(door.ok("log", "--reason", "no_match", "--door", "Front").splitlines()) == 10
    assert door.ok("log", "--door", "back") == ""
    assert_refused(door.run("log", "--outcome", "maybe"), "accept, reject")
    assert_refused(door.run("log", "--since", "last week"), "YYYY-MM-DD")


def test_backup_and_restore_while_running(door):
    gate, subscriber = door.gate()
    door.ok("backup", "copy.db")
    assert stat.S_IMODE((door.folder / "copy.db").stat().st_mode) == 0o600
    assert_refused(door.run("backup", "copy.db"), "exists")
    door.ok("remove", "ada")
    assert_refused(door.run("restore", "copy.db"), "--replace")
    (door.folder / "cut.db").write_bytes((door.folder / "copy.db").read_bytes()[:100_000])
    for bad in ("cut.db", "config.toml"):
        assert_refused(door.run("restore", bad, "--replace"), bad)
    assert door.names() == ["ben"]
    door.ok("restore", "copy.db", "--replace", "--readmit", "ada")
    gate.hear(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    assert "removed" in door.ok("log")


def test_an_exported_member_is_accepted_at_another_gate(door, new_site):
    other = new_site()
    door.ok("export", other.folder / "ada.vg", "ada")
    gate, subscriber = other.gate()
    other.ok("import", "ada.vg")
    gate.hear(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    assert other.names() == ["ada"]
    assert_refused(other.run("import", "ada.vg"), "--replace")
