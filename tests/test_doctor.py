"""These tests cover `voicegate doctor`. Its checks of the relay are in test_relay.py, and of swap in test_swap.py."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.parts import audio, room_tone, voice
from voicegate.building.joining import invite
from voicegate.tools.doctor import sound, tone
from voicegate.tools.doctor.findings import check
from voicegate.tools.doctor.services import examine_building


def test_doctor_listens_and_hears_its_own_tone(door, microphone):
    Path(door.env["ALSA_CONFIG_PATH"]).write_text(
        "pcm.!default { type asym playback.pcm { type pulse device mic }\n"
        "capture.pcm { type pulse device mic.monitor } }"
    )
    doctor = door.start("doctor", "--tone").expect("Say a few words")
    microphone.say(audio(voice("ada-try"))[:32_000])
    assert doctor.finished() == 0, doctor.output
    for finding in (" input +'default'", "ok +level", "ok +clipping", "ok +loudspeaker .*the microphone hears it"):
        assert re.search(finding, doctor.output), doctor.output


@pytest.mark.parametrize(
    ("test", "gain", "mark"),
    [
        (sound.check_clipping, 40, "FAIL"),
        (sound.check_level, 0, "FAIL"),
        (sound.check_level, 0.001, "note"),
        (sound.check_noise_floor, 10, "note"),
    ],
)
def test_doctor_judges_the_level(test, gain, mark):
    assert next(check("", lambda: test(np.clip(audio(voice("ada-try")) * gain, -1, 1)))).mark == mark


def test_a_faint_tone_in_noise_is_heard_but_speech_silence_and_a_whine_are_no_tone():
    quiet, noise, notes = room_tone(3), 100 * room_tone(3), np.pad(tone.notes(16_000), 14_400)
    whine = quiet + sum(0.01 * np.sin(2 * np.pi * pitch * np.arange(48_000) / 16_000) for pitch in (1000, 1500))
    assert tone.is_heard(noise + 0.1 * notes, noise)
    for during, before in [(audio(voice("ada-enrol")), quiet), (noise, quiet), (0 * quiet, 0 * quiet), (whine, whine)]:
        assert not tone.is_heard(during, before)


def test_doctor_shows_a_buildings_doors_and_a_sync_that_is_not_running(door, gate):
    assert list(examine_building(gate.settings)) == []
    invite(gate, "back", door.folder / "invitation", "127.0.0.1")
    here, back = examine_building(gate.settings)
    assert (here.mark, "--building" in here.text, back.text.startswith("back: invited")) == ("note", True, True)


def test_doctor_names_what_is_missing_and_a_corrupt_store(door):
    absent = {"device": "no such device"}
    done = door.set(gate={"mode": "challenge"}, audio=absent, loudspeaker=absent, lock={"command": ["nil"]}).run(
        "doctor"
    )
    assert done.returncode == 1
    for finding in ("(microphone|PortAudio) ", "lock .*not a program"):
        assert re.search(f"FAIL +{finding}", done.stdout)
    (door.store / "voicegate.db").write_bytes(b"x" * 5000)
    found = {finding["title"]: finding for finding in map(json.loads, door.run("doctor", "--json").stdout.splitlines())}
    assert (found["store"]["mark"], "restore" in found["store"]["text"]) == ("FAIL", True)
