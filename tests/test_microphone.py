"""These tests capture through the real sounddevice library, from a virtual microphone."""

import ctypes.util
import os
import re
import select
import signal
import subprocess
import threading
import time
from collections import deque

import numpy as np
import pytest
import soxr

from tests.parts import PROJECT, assert_refused, audio, need, program, room_tone, voice

ADA = voice("ada-try")


class FastMicrophone:
    """This is ALSA's file plug-in, fed through a pipe. It plays the room in real time, and speech at six times that."""

    def __init__(self, site):
        os.mkfifo(pipe := site.folder / "air")
        alsa = f'pcm.!default {{ type file file "/dev/null" infile "{pipe}" slave.pcm {{ type null }} }}'
        (site.folder / "alsa.conf").write_text(alsa)
        site.env |= {"ALSA_CONFIG_PATH": str(site.folder / "alsa.conf"), "JACK_NO_START_SERVER": "1"}
        self._pipe, self._speech, self._closed = os.open(pipe, os.O_RDWR), deque(), threading.Event()
        self._room = self._blocks(room_tone(0.1))[0]
        threading.Thread(target=self._feed, daemon=True).start()

    @staticmethod
    def _blocks(samples):
        samples = soxr.resample(np.pad(samples, (0, -len(samples) % 1600)), 16_000, 44_100)
        return [block.tobytes() for block in samples.reshape(-1, 4410)]

    def _feed(self):
        while not self._closed.wait(0.1 / 6 if self._speech else 0.1):
            # A block is written only when the pipe is empty, because ALSA would otherwise read parts of blocks.
            if not select.select([self._pipe], [], [], 0)[0]:
                os.write(self._pipe, self._next_block())
        os.close(self._pipe)

    def _next_block(self):
        speech = self._speech
        return speech.popleft() if speech else self._room

    def say(self, *items):
        self._speech.extend(self._blocks(np.concatenate([*map(audio, items), room_tone(1.5)])))

    def stop_speaking(self):
        self._speech = deque()

    def close(self):
        self._closed.set()


@pytest.fixture
def fast_microphone(site):
    need(ctypes.util.find_library("portaudio"), "the package libportaudio2")
    device = FastMicrophone(site)
    yield device
    device.close()


@pytest.mark.slow
def test_an_office_speaker_enrols_at_the_microphone_and_gets_in_and_a_stranger_does_not(site, fast_microphone, speech):
    enrolment = site.start("enroll", "José").expect("read aloud")
    fast_microphone.say(*sorted(speech.glob("office/mblw/enroll/*")))
    enrolment.expect("Now a test")
    fast_microphone.say(speech / "office/mblw/test/00.flac")
    assert enrolment.finished() == 0
    assert "Test passed: accepted as José" in enrolment.output
    assert "dBFS" in enrolment.output
    fast_microphone.stop_speaking()
    gate, subscriber = site.gate(microphone=True)
    fast_microphone.say(speech / "office/mblw/test/00.flac", room_tone(1.5), speech / "office/mcfl/test/00.flac")
    assert subscriber.next("decision")["speaker"] == "José"
    assert subscriber.next("decision")["reason"] == "no_match"
    gate.terminate()
    assert gate.finished() == 0


def test_enrolment_goes_through_a_running_gate_that_accepts_nobody_meanwhile(door, fast_microphone):
    _, subscriber = door.gate(microphone=True)
    enrolment = door.start("enroll", "ada", "--replace").expect("read aloud")
    subscriber.next("status", state="enrolling")
    assert_refused(door.run("request"), "enrolling")
    fast_microphone.say(voice("ada-enrol"))
    enrolment.expect("Enrolled")
    fast_microphone.stop_speaking()
    fast_microphone.say(ADA)
    assert enrolment.finished() == 0
    assert "Test passed" in enrolment.output
    fast_microphone.stop_speaking()
    subscriber.next("status", state="listening")
    assert subscriber.accepts() == []
    fast_microphone.say(room_tone(1.2), ADA)
    assert subscriber.next("decision")["speaker"] == "ada"

    killed = door.start("enroll", "eve")
    subscriber.next("status", state="enrolling")
    killed.kill()
    subscriber.next("status", state="listening")
    assert door.names() == ["ada", "ben"]


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    listed = subprocess.check_output([program("systemd-analyze"), "syscall-filter", name], text=True).splitlines()[1:]
    return {call for line in map(str.strip, listed) if line and line[0] != "#" for call in system_calls(line)}


def test_the_unit_allows_every_system_call_that_the_gate_needs(door, fast_microphone):
    # SQLite calls fchown only as root, and OpenBLAS ignores a refusal of mbind.
    needless = {"fchown", "mbind"}
    allowed = set()
    unit = (PROJECT / "systemd/voicegate.service").read_text()
    for denied, names in re.findall(r"(?m)^SystemCallFilter=(~?)(.*)", unit):
        calls = {call for name in names.split() for call in system_calls(name)}
        allowed = allowed - calls if denied else allowed | calls
    subscriber = door.subscribe()
    gate = door.spawn(program("strace"), "-fo", door.folder / "trace", *door.command("run")).expect("Ready")
    fast_microphone.say(ADA)
    subscriber.next("decision")
    os.kill(int((door.folder / "trace").read_text().split()[0]), signal.SIGTERM)
    assert gate.finished() == 0
    assert set(re.findall(r"(?m)^\d+ +(\w+)\(", (door.folder / "trace").read_text())) - needless <= allowed


@pytest.mark.parametrize("microphone", [48000], indirect=True)
def test_a_muted_microphone_and_a_backlog_are_reported_and_a_frozen_one_ends_the_gate(door, microphone):
    gate, subscriber = door.gate(microphone=True)
    subscriber.next("alert", alert="microphone_muted")
    assert subscriber.next("status")["fault"] == "microphone_muted"
    gate.pause()
    microphone.say(ADA)
    gate.resume()
    subscriber.next("alert", alert="audio_backlog")
    assert subscriber.during(2, "decision") == []
    assert subscriber.accepts() == []
    microphone.say(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    subscriber.next("status", fault=None)
    os.kill(microphone.server, signal.SIGSTOP)
    frozen = time.time()
    assert subscriber.next("alert", alert="microphone_frozen")["time"] - frozen < 3
    assert gate.finished() == 2


def test_an_absent_or_killed_microphone_ends_the_gate(door, microphone):
    subscriber = door.set(audio={"device": "USB Wonder"}).subscribe()
    assert_refused(door.run("run"), "USB Wonder", "'default'")
    subscriber.next("status", state="stopped", fault="microphone_absent")
    gate = door.set(audio={"device": ""}).start("run").expect("Ready")
    subscriber.next("status", state="listening")
    os.kill(microphone.server, signal.SIGKILL)
    assert subscriber.next("status", state="stopped")["fault"] == "microphone_lost"
    assert gate.finished() == 2
    assert_refused(door.run("run"), "No microphone")
