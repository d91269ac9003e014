"""One name takes one voice, and a folder of people enrols in one go."""

import shutil

import pytest

from tests.parts import assert_refused, voice
from voicegate import EnrolmentError


def test_real_noise_is_refused(gate, speech):
    with pytest.raises(EnrolmentError, match="speech"):
        gate.enroll("dog", speech.glob("noise/*.flac"))


def test_a_folder_enrols_who_it_can_and_says_who_failed_and_why(door, gate):
    people = door.folder / "people"
    for name, recording in {
        "José Núñez/one.OGG": "ada-enrol",
        "José Núñez/._one.OGG": "ben-try",
        "Dr. Li.ogg": "ben-enrol",
        "eve/enroll/a.ogg": "ada-enrol",
        "eve/test/a.ogg": "ben-enrol",
        "ADA.ogg": "ben-enrol",
        "ben.ogg": "ben-enrol",
        "brief.ogg": "ada-try",
        "twice.ogg": "ada-enrol",
        "Twice/a.ogg": "ben-enrol",
        "empty/notes.txt": "ada-try",
        "two\nlines.ogg": "ada-enrol",
        "notes.txt": "ada-try",
    }.items():
        (people / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(voice(recording), people / name)
    (people / "text.wav").write_text("hello")
    gate.remove("ben")
    ada = gate.member("ada")

    done = door.run("enroll", "--folder", people)
    assert done.returncode == 2
    assert door.names() == ["ada", "Dr. Li", "eve", "José Núñez"]
    assert gate.member("ada") == ada
    assert done.stdout.endswith("3 enrolled, 2 skipped, 7 failed.\n")
    assert "Skipped 'ADA.ogg': already enrolled." in done.stdout
    failures = dict(line.split(": ", 1) for line in done.stderr.splitlines() if line.startswith("Failed"))
    for entry, cause in {
        "ben.ogg": "was removed",
        "brief.ogg": "Too little speech",
        "twice.ogg": "this name too",
        "Twice": "this name too",
        "empty": "no recordings",
        "two\nlines.ogg": "control character",
        "text.wav": "not audio",
    }.items():
        assert cause in failures[f"Failed {entry!r}"]


def test_a_folder_replaces_only_when_asked_and_keeps_to_the_doors_given(door, gate):
    (people := door.folder / "people").mkdir()
    assert_refused(door.run("enroll", "--folder", people), "no recordings")
    shutil.copy(voice("ada-enrol"), people / "ada.ogg")
    assert_refused(door.run("enroll", "--folder", "nowhere"), "nowhere")
    assert_refused(door.run("enroll", "ada", "--folder", people), "--folder")
    assert_refused(door.run("enroll", "--folder", people, "--door", "attic"), "no door 'attic'")
    assert door.ok("enroll", "--folder", people).endswith("0 enrolled, 1 skipped, 0 failed.\n")
    assert gate.member("ada").doors is None
    done = door.ok("enroll", "--folder", people, "--replace", "--door", gate.settings.gate.name)
    assert done.endswith("1 enrolled, 0 skipped, 0 failed.\n")
    assert len(gate.member("ada").doors) == 1
