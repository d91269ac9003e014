"""Challenge mode through the real daemon, with real speech."""

import time

import numpy as np
import pytest
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import assert_refused, audio, need, room_tone, voice
from voicegate.access.lockout import FORGOTTEN_AFTER, Lockout, wait_after
from voicegate.client import request_attempt
from voicegate.core.challenger import CODES_PER_MINUTE, Challenger, random_code
from voicegate.core.events import Code
from voicegate.core.rules import Rules
from voicegate.store import lockouts
from voicegate.store.database import Database

MEMBER_CODE, STRANGER_CODE = "6558740", "2683802"


@pytest.fixture
def challenging(site, models, speech, speaker_model):
    site.set(gate={"mode": "challenge"}, store={"models": str(models)})
    site.set(voice={"frontend": "neural", "model": str(speaker_model)})
    site.ok("enroll", "member", *sorted(speech.glob("office/fcaw/enroll/*")))
    return site


@pytest.fixture
def said(speech):
    return {
        "member": audio(speech / "spoken-digits/cen7-fcaw-b.flac"),
        "stranger": audio(speech / "spoken-digits/cen7-fejs-b.flac"),
        "member's talk": audio(speech / "office/fcaw/enroll/00.flac"),
        "passing talk": audio(speech / "chapters/1272/test/00.flac"),
    }


def ask(site, subscriber, claim=None):
    time.sleep(0.25)
    assert request_attempt(site.endpoint, claim) == {"ok": True}
    return subscriber.next("challenge")


def test_a_member_who_answers_gets_in_and_a_replay_does_not(challenging, said):
    gate, subscriber = challenging.gate(codes=[MEMBER_CODE, "6558741"])
    lock = challenging.set(lock={"command": ["true"]}).start("lock").expect("Ready")
    gate.hear(said["member"], pause=0.7)
    assert subscriber.next("challenge")["code"] == MEMBER_CODE
    gate.expect("Please say: 6 5 5 8 7 4 0")
    assert subscriber.accepts() == []
    gate.hear(said["member"])
    assert subscriber.next("decision", speaker="member")["live"] is True
    lock.expect("Unlocked for member")
    gate.hear(said["member"])
    subscriber.next("challenge")
    gate.hear(said["member"])
    assert subscriber.next("decision")["reason"] == "wrong_code"


def test_a_late_answer_is_rejected_by_the_audio_and_by_the_clock(challenging, said):
    gate, subscriber = challenging.set(challenge={"seconds": 4, "on_speech": False}).gate(codes=[MEMBER_CODE])
    ask(challenging, subscriber)
    gate.hear(room_tone(4), said["member"])
    assert subscriber.next("decision")["reason"] == "timeout"
    subscriber.next("speech", state="end")
    ask(challenging, subscriber)
    assert subscriber.next("decision")["reason"] == "timeout"
    gate.hear(said["member"])
    subscriber.next("speech", state="end")
    assert subscriber.accepts() == []


def test_a_stranger_a_splice_and_a_recital_are_rejected(challenging, said):
    gate, subscriber = challenging.gate(codes=[STRANGER_CODE] * 4 + [MEMBER_CODE[:5]])
    recording = said["member's talk"]
    for answer, reasons in [
        ([said["stranger"]], {"no_match"}),
        ([recording, said["stranger"]], {"no_match", "wrong_code"}),
        ([recording[::-1], said["stranger"]], {"no_match", "wrong_code"}),
        ([recording, room_tone(1.5), said["stranger"]], {"no_match", "wrong_code"}),
        ([said["member"]], {"wrong_code"}),
    ]:
        ask(challenging, subscriber)
        gate.hear(*answer)
        assert subscriber.next("decision")["reason"] in reasons
    assert subscriber.accepts() == []


def test_a_code_may_be_said_in_two_parts_and_after_other_talk(challenging, said, speech):
    gate, subscriber = challenging.gate(codes=["15236" * 2])
    half = audio(speech / "spoken-digits/cen6-fcaw-b.flac")
    ask(challenging, subscriber)
    gate.hear(said["passing talk"], room_tone(1.3), half, room_tone(1.3), half)
    assert subscriber.next("decision")["speaker"] == "member"


def test_guessing_is_locked_out_by_name_across_a_restart_but_passing_talk_is_not(challenging, said):
    gate, subscriber = challenging.set(challenge={"seconds": 6}).gate(codes=[STRANGER_CODE])
    for _ in range(5):
        ask(challenging, subscriber, "member")
        gate.hear(said["passing talk"], pause=3)
        assert subscriber.next("decision")["reason"] == "timeout"
    for _ in range(5):
        ask(challenging, subscriber, "member")
        gate.hear(said["stranger"])
        decision = subscriber.next("decision", reason="no_match")
    assert decision["retry_after"] == 30
    assert "'member'" in subscriber.next("alert", alert="lockout")["detail"]
    gate.kill()
    gate.wait()
    gate, subscriber = challenging.gate(codes=[MEMBER_CODE])
    refusal = request_attempt(challenging.endpoint, "member")
    assert refusal["error"] == "locked_out"
    assert 0 < refusal["retry_after"] <= 30
    ask(challenging, subscriber)
    gate.hear(said["member"])
    assert subscriber.next("decision")["speaker"] == "member"


def test_a_piper_voice_answers_a_truly_random_code(site, models, speaker_model):
    piper = pytest.importorskip("piper")
    try:
        name = "en/en_US/john/medium/en_US-john-medium.onnx"
        model, _ = (hf_hub_download("rhasspy/piper-voices", name + ending) for ending in ("", ".json"))
    except Exception:
        need(False, "a Piper voice from huggingface.co")
    speaker = piper.PiperVoice.load(model)
    words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

    def say(code):
        text = ", ".join(words[int(digit)] for digit in code) + "."
        (chunk,) = speaker.synthesize(text, piper.SynthesisConfig(noise_scale=0, noise_w_scale=0, length_scale=1.1))
        return 0.4 * soxr.resample(chunk.audio_float_array, chunk.sample_rate, 16000)

    soundfile.write(site.folder / "digits.wav", np.concatenate([say("4072938165"), say("9528061374")]), 16000)
    site.set(gate={"mode": "challenge"}, store={"models": str(models)})
    site.set(voice={"frontend": "neural", "model": str(speaker_model)})
    site.ok("enroll", "ben", voice("ben-enrol"), "digits.wav")
    gate, subscriber = site.gate()
    codes = []
    while not subscriber.accepts() and len(codes) < 4:  # like a person, it may need another try
        codes.append(ask(site, subscriber)["code"])
        gate.hear(room_tone(0.3), say(codes[-1]), pause=15)
        subscriber.next("decision")
    assert subscriber.accepts() == ["ben"], codes
    assert all(len(code) == 6 for code in codes)


def test_challenge_mode_does_not_start_without_the_recogniser(door):
    assert_refused(door.run("run", "--input", "-", "--default-mode", "challenge"), "voicegate model")
    door.set(gate={"mode": "listen"}).ok("run", "--input", "-", "--default-mode", "challenge")


def test_codes_cannot_be_redrawn_at_will(roster):
    gate = Challenger(roster, Rules(), None, lambda: random_code(6))
    assert [type(event) for event in gate.request(None) + gate.request(None)] == [Code]
    events = [event for claim in ["ada", "ben"] * 10 for event in gate.request(claim)]
    assert sum(isinstance(event, Code) for event in events) == CODES_PER_MINUTE - 1
    assert events[-1].reason == "locked_out"


def test_waits_double_from_30_seconds_to_15_minutes():
    assert [wait_after(failures) for failures in (4, 5, 6, 7, 9, 10, 5000)] == [0, 30, 60, 120, 480, 900, 900]


@given(failures=st.integers(5, 40), step=st.floats(-1e9, 0))
def test_a_lockout_always_lapses_whatever_the_clock_did(tmp_path_factory, failures, step):
    now = [0.0]
    with Database.open(tmp_path_factory.getbasetemp() / "absent") as database:
        database.query("INSERT INTO lockouts VALUES ('', ?, ?)", [failures, time.time() - step])
        lockout = Lockout(lambda: now[0])
        lockout.follow(lockouts.stored(database))
        assert lockout.wait_for(None) > 0 == lockout.wait_for("ada")
        now[0] += 900
        assert lockout.wait_for(None) == 0
        now[0] += FORGOTTEN_AFTER
        lockout.count(None, accepted=False)
        assert lockout.wait_for(None) == 0
