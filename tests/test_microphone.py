"""The real sounddevice path, through a virtual microphone."""

import os
import signal
import threading
import time

import pytest

from tests.parts import assert_refused, audio, room_tone, voice

ADA = voice("ada-try")


@pytest.mark.parametrize("microphone", [16000, 48000], indirect=True)
def test_a_daemon_accepts_an_office_speaker_and_rejects_a_stranger(site, microphone, speech):
    site.ok("enroll", "member", *sorted(speech.glob("office/mblw/enroll/*")))
    gate, subscriber = site.gate(microphone=True)
    microphone.say(speech / "office/mblw/test/00.flac", room_tone(1.5), speech / "office/mcfl/test/00.flac")
    assert subscriber.next("decision")["speaker"] == "member"
    assert subscriber.next("decision")["reason"] == "no_match"
    gate.terminate()
    assert gate.finished() == 0


def test_enrolment_at_the_microphone(site, microphone, speech):
    enrolment = site.start("enroll", "José").expect("read aloud")
    microphone.say(*sorted(speech.glob("office/mblw/enroll/*")))
    enrolment.expect("Now a test")
    microphone.say(speech / "office/mblw/test/00.flac")
    assert enrolment.finished() == 0
    assert "Test passed: accepted as José" in enrolment.output
    assert "dBFS" in enrolment.output


def test_enrolment_goes_through_a_running_gate_that_accepts_nobody_meanwhile(door, microphone):
    _, subscriber = door.gate(microphone=True)
    enrolment = door.start("enroll", "ada", "--replace").expect("read aloud")
    subscriber.next("status", state="enrolling")
    assert_refused(door.run("request"), "enrolling")
    microphone.say(voice("ada-enrol"))
    enrolment.expect("Now a test")
    microphone.say(ADA)
    assert enrolment.finished() == 0
    assert "Test passed" in enrolment.output
    subscriber.next("status", state="listening")
    assert subscriber.accepts() == []
    microphone.say(room_tone(1.2), ADA)
    assert subscriber.next("decision")["speaker"] == "ada"


def test_a_killed_enrolment_gives_the_microphone_back(door, microphone):
    _, subscriber = door.gate(microphone=True)
    enrolment = door.start("enroll", "eve")
    subscriber.next("status", state="enrolling")
    enrolment.kill()
    subscriber.next("status", state="listening")
    assert door.names() == ["ada", "ben"]


def test_a_killed_microphone_ends_the_gate(door, microphone):
    gate, subscriber = door.gate(microphone=True)
    os.kill(microphone.server, signal.SIGKILL)
    assert subscriber.next("status", state="stopped")["fault"] == "microphone_lost"
    assert gate.finished() == 2


def test_a_frozen_microphone_is_noticed_within_3_seconds(door, microphone):
    gate, subscriber = door.gate(microphone=True)
    subscriber.next("status")
    os.kill(microphone.server, signal.SIGSTOP)
    frozen = time.time()
    assert subscriber.next("alert", alert="microphone_frozen")["time"] - frozen < 3
    assert gate.finished() == 2


def test_a_muted_microphone_is_reported_until_sound_returns(door, microphone):
    _, subscriber = door.gate(microphone=True)
    subscriber.next("alert", alert="microphone_muted")
    assert subscriber.next("status")["fault"] == "microphone_muted"
    microphone.say(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    subscriber.next("status", fault=None)


def test_an_absent_microphone_stops_the_gate_at_once(door, microphone):
    subscriber = door.set(audio={"device": "USB Wonder"}).subscribe()
    assert_refused(door.run("run"), "USB Wonder", "'default'")
    subscriber.next("status", state="stopped", fault="microphone_absent")
    os.kill(microphone.server, signal.SIGKILL)
    assert_refused(door.set(audio={"device": ""}).run("run"), "No microphone")


def test_a_backlog_of_old_audio_is_never_decided_on(door, microphone):
    gate, subscriber = door.gate(microphone=True)
    subscriber.next("status")
    gate.pause()
    microphone.say(ADA)
    gate.resume()
    subscriber.next("alert", alert="audio_backlog")
    assert subscriber.during(3, "decision") == []
    assert subscriber.accepts() == []
    microphone.say(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"


@pytest.mark.parametrize(
    ("gain", "finding", "code"), [(1, "ok    clipping", 0), (40, "FAIL  clipping", 1), (0, "FAIL  level", 1)]
)
def test_doctor_listens(door, microphone, gain, finding, code):
    doctor = door.start("doctor").expect("Say a few words")
    speaking = threading.Thread(target=microphone.say, args=[audio(ADA) * gain])
    speaking.start()
    assert doctor.finished() == code, doctor.output
    speaking.join()
    assert finding in doctor.output
    assert "'default'" in doctor.output
