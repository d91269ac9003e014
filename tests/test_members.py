"""Enrolling, verifying and managing members through the CLI."""

import csv
import io
import json
import sqlite3
import stat
import subprocess
import sys
import unicodedata
from datetime import date, timedelta

import numpy as np
import pytest
import soundfile
import soxr

from tests.parts import PROJECT, assert_refused, audio, voice
from voicegate.evaluation.corpus import find_speakers
from voicegate.voice.enrolment import Enrolment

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


def test_any_format_rate_and_channel_count_gives_the_same_decision(door):
    files = []
    for name, rate, channels, subtype in [
        ("a.WAV", 44100, 2, "PCM_24"),
        ("b.flac", 48000, 1, "PCM_16"),
        ("c.mp3", 44100, 2, None),
        ("d.wav", 96000, 6, "FLOAT"),
        ("e e.ogg", 22050, 1, None),
    ]:
        samples = soxr.resample(audio(BEN), 16000, rate)
        soundfile.write(door.folder / name, np.repeat(samples[:, None], channels, axis=1), rate, subtype)
        files.append(name)
    assert [line["speaker"] for line in door.verify(*files)] == ["ben"] * len(files)
    soundfile.write(door.folder / "phone.wav", soxr.resample(audio(BEN), 16000, 8000), 8000)
    assert "8000 Hz" in door.run("verify", "phone.wav").stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda speech: speech[:48000], "Too little speech"),
        (lambda speech: speech * 0, "silent"),
        (lambda speech: speech[:0], "silent"),
        (lambda speech: np.clip(speech * 30, -1, 1), "clipped"),
        (lambda speech: np.random.default_rng(0).normal(0, 0.1, len(speech)), "no speech"),
        (
            lambda speech: 0.2 * np.sin(np.arange(len(speech)) * 0.2) * (np.arange(len(speech)) % 8000 < 5000),
            "no speech",
        ),
        (lambda speech: speech * np.nan, "not valid numbers"),
    ],
)
def test_bad_recordings_are_refused_with_their_cause(site, change, cause):
    soundfile.write(site.folder / "bad.wav", change(audio(voice("ada-enrol"))), 16000, "FLOAT")
    assert_refused(site.run("enroll", "ada", "bad.wav"), cause)
    assert not site.store.exists()


def test_real_noise_and_other_files_are_refused(site, speech):
    assert_refused(site.run("enroll", "dog", *speech.glob("noise/*.flac")), "speech")
    assert_refused(site.run("enroll", "text", site.config), "not audio")


def test_every_shared_speaker_has_enough_to_enrol(speech):
    for name in ("office", "doorway", "chapters", "aroused", "digits"):
        for speaker in find_speakers(speech / name):
            enrolment = Enrolment()
            for path in speaker.enrol:
                enrolment.add_recording([audio(path)])
            assert enrolment.utterances()


def test_a_member_is_never_overwritten_unasked(door):
    assert_refused(door.run("enroll", "ADA", voice("ben-enrol")), "--add", "--replace")
    assert_refused(door.run("enroll", "eve", voice("ben-enrol"), "--add"), "not enrolled")
    assert_refused(door.run("enroll", "ada", ADA, "--replace"), "Too little")
    door.ok("enroll", "ada", STRANGER, STRANGER, "--add")
    assert [line["speaker"] for line in door.verify(ADA, STRANGER)] == ["ada", "ada"]
    door.ok("enroll", "ada", voice("ada-enrol"), "--replace")
    assert [line["speaker"] for line in door.verify(ADA, STRANGER)] == ["ada", None]


def test_enrolment_warns_of_a_voice_under_another_name(door):
    done = door.run("enroll", "double", voice("ben-enrol"))
    assert "sounds like 'ben'" in done.stderr
    assert "'ada'" not in done.stderr


def test_names_are_text(site):
    names = ["José Núñez", "李雷", "../x", "[red]x[/blue]", "=1+1", "'; DROP TABLE members; --"]
    for name in names:
        site.ok("enroll", name, voice("ada-enrol"))
    assert sorted(site.names()) == sorted(names)
    assert all(name in site.ok("list") for name in names[2:4])
    assert [path.name for path in site.store.iterdir()] == ["voicegate.db"]
    assert "'=1+1" in [row["name"] for row in csv.DictReader(io.StringIO(site.ok("log", "--csv")))]
    site.ok("remove", unicodedata.normalize("NFD", "josé núñez"))
    assert "José Núñez" not in site.names()
    for bad in ("", "a\nb", "x" * 65):
        assert_refused(site.run("enroll", bad, voice("ada-enrol")), "name")


def test_the_store_is_private_and_removal_erases_the_voiceprint(door):
    path = door.store / "voicegate.db"
    assert (stat.S_IMODE(door.store.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (0o700, 0o600)
    with sqlite3.connect(path) as raw:
        ada, ben = (row[0] for row in raw.execute("SELECT arrays FROM voiceprints ORDER BY member"))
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


def test_a_store_of_format_1_opens_whole(site):
    site.store.mkdir()
    (site.store / "voicegate.db").write_bytes((PROJECT / "tests/stores/format-1.db").read_bytes())
    assert site.verify(ADA)[0]["speaker"] == "ada"
    assert "enrolled" in site.ok("log")
    assert "lock" in site.ok("keys", "list")


def test_a_newer_store_is_refused(door):
    with sqlite3.connect(door.store / "voicegate.db") as raw:
        raw.execute("PRAGMA user_version = 99")
    assert_refused(door.run("list"), "newer")


def test_200_kills_during_enrolment_lose_no_member(door):
    done = subprocess.run(
        [sys.executable, "-m", "tests.kill_enrolments", door.config], env=door.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["kills_in_mid_write"] >= 20
    assert [line["speaker"] for line in door.verify(ADA, BEN)] == ["ada", "ben"]
