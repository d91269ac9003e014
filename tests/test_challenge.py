"""Challenge mode with real speech: through the library, the daemon and the virtual microphone."""

import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fitting.rooms import convolve
from tests.parts import Site, audio, eventually, room_tone, validator
from voicegate.client import request_attempt
from voicegate.daemon.echo import EchoFilter
from voicegate.daemon.prompts import shipped_prompts
from voicegate.decision.allowances import DAILY_CHANCE, AllowanceState
from voicegate.gate.moving import ANSWERS_TO_MOVE
from voicegate.protocol.events import Decision
from voicegate.store import lockouts

MEMBER_CODE, STRANGER_CODE = "6558740", "2683802"


@pytest.fixture(scope="module")
def said(speech):
    return {
        "member": audio(speech / "spoken-digits/cen7-fcaw-b.flac"),
        "stranger": audio(speech / "spoken-digits/cen7-fejs-b.flac"),
        "member's talk": audio(speech / "office/fcaw/enroll/00.flac"),
        "passing talk": audio(speech / "chapters/1272/test/00.flac"),
    }


def challenging(site, speaker_model):
    return site.set(gate={"mode": "challenge"}, voice={"frontend": "neural", "model": str(speaker_model)})


@pytest.fixture(scope="module")
def library(tmp_path_factory, speech, speaker_model):
    site = challenging(Site(tmp_path_factory.mktemp("c")), speaker_model)
    with site.set(publish={"endpoint": "ipc:///nowhere/events"}).open() as gate:
        gate.enroll("member", sorted(speech.glob("office/fcaw/enroll/*")))
        yield gate


@pytest.fixture
def guarded(site, library, speaker_model):
    shutil.copytree(library.settings.store.dir, site.store)
    return challenging(site, speaker_model)


def decisions(library, code, *sounds, chunk=16_000):
    """With the second at which each was made."""
    session, samples, made = library.session(draw_code=lambda: code), np.concatenate(sounds), []
    session.request()
    for start in range(0, len(samples), chunk):
        for event in session.feed(samples[start : start + chunk]):
            validator(event.topic).validate(event.payload)
            made += [(event, (start + chunk) / 16_000)] * (event.topic == "decision")
    return made


def ask(site, subscriber, claim=None):
    eventually(lambda: request_attempt(site.endpoint, claim)["ok"])
    return subscriber.next("challenge")


def test_a_member_is_let_in_on_the_last_digit_however_the_audio_is_cut(library, said):
    member = said["member"]
    ((decision, when),) = decisions(library, MEMBER_CODE, member, member, room_tone(2), chunk=1600)
    assert (decision.speaker, decision.live) == ("member", True)
    assert when <= len(member) / 16_000 + 0.4
    assert decisions(library, MEMBER_CODE, member, member, chunk=4999)[0][0].score == decision.score


def test_a_member_may_start_again_after_other_talk_and_over_a_radio(library, said):
    member, talk = said["member"], said["passing talk"]
    sound = np.concatenate([said["member's talk"], member[: len(member) // 3], room_tone(0.5), member, room_tone(1)])
    radio = np.resize(talk, len(sound)) * member.std() / talk.std() / 10
    assert decisions(library, MEMBER_CODE, sound + radio)[0][0].speaker == "member"


def test_a_stranger_a_splice_and_a_replay_are_rejected(library, said):
    recording, stranger = said["member's talk"], said["stranger"]
    for sounds, reason in [
        ([stranger], "no_match"),
        ([recording, stranger], "no_match"),
        ([recording[::-1], stranger, recording], "no_match"),
        ([said["member"]], "wrong_code"),
    ]:
        assert decisions(library, STRANGER_CODE, *sounds, room_tone(2))[0][0].reason == reason


def test_a_member_on_mfcc_moves_to_the_neural_model_by_coming_in(site, speech, speaker_model, said):
    with site.open() as library:
        enrolled = library.enroll("member", [*sorted(speech.glob("office/fcaw/enroll/*")), said["member"]], 16_000)
    challenging(site, speaker_model).set(voice={"frontend": None}, challenge={"on_speech": False})
    gate, subscriber = site.gate(codes=[MEMBER_CODE])
    for _ in range(ANSWERS_TO_MOVE + 1):
        ask(site, subscriber)
        gate.hear(said["member"], pause=0.5)
        assert subscriber.next("decision")["speaker"] == "member"
    assert enrolled.frontend == "mfcc" and subscriber.next("status", frontend="neural")
    with site.open() as library:
        assert [library.verify(said[who], 16_000).speaker for who in ("member", "stranger")] == ["member", None]


def test_the_daemon_unlocks_locks_out_a_guesser_and_forgives_on_command(guarded, said):
    guarded.set(challenge={"on_speech": False}, lock={"command": ["true"]})
    gate, subscriber = guarded.gate(codes=[STRANGER_CODE])

    def guess(claim):
        for _ in range(5):
            ask(guarded, subscriber, claim)
            gate.hear(said["stranger"], pause=0.5)
            decision = subscriber.next("decision", reason="no_match")
        return decision

    assert guess("member")["retry_after"] == 30
    assert "'member'" in subscriber.next("alert", alert="lockout")["detail"]
    gate.kill()
    gate.wait()
    gate, subscriber = guarded.gate(codes=[MEMBER_CODE] * 2 + [STRANGER_CODE] * 5)
    lock = guarded.start("lock").expect("Ready")

    def threshold_passed():
        ask(guarded, subscriber, "member")
        gate.hear(said["member"], pause=0.5)
        return subscriber.next("decision", speaker="member", live=True)["threshold"]

    strict = threshold_passed()
    lock.expect("Unlocked for member")
    gate.expect("Please say: 6 5 5 8 7 4 0")
    guarded.ok("clear-lockout", "member")
    assert threshold_passed() == pytest.approx(strict - 0.52, abs=0.1)
    guess(None)
    assert subscriber.next("status")["retry_after"] > 0
    guarded.ok("clear-lockout")
    subscriber.next("status", retry_after=None)


def test_after_a_day_of_unanswered_codes_the_daemon_alerts_and_wants_two_even_after_a_kill(guarded, said):
    with guarded.set(challenge={"on_speech": False}).open() as library:
        room_for_one = DAILY_CHANCE - 1.5e-6
        lockouts.save_allowances(library.store.database, AllowanceState(codes=((3600, room_for_one),)))
    gate, subscriber = guarded.gate(codes=[MEMBER_CODE])
    ask(guarded, subscriber)
    gate.kill()
    gate.wait()
    gate, subscriber = guarded.gate(codes=[MEMBER_CODE])
    ask(guarded, subscriber)
    assert "asked for two" in subscriber.next("alert", alert="unanswered_codes")["detail"]
    gate.hear(said["member"], pause=0.5)
    assert subscriber.next("decision")["reason"] == "second_code"
    gate.hear(said["member"], pause=0.5)
    assert subscriber.next("decision")["speaker"] == "member"
    guarded.ok("clear-lockout")
    ask(guarded, subscriber)
    gate.hear(said["member"], pause=0.5)
    assert subscriber.next("decision")["speaker"] == "member"


def test_removing_a_member_clears_their_lockout_and_the_clock_ends_a_code_when_no_audio_does(guarded, speech, said):
    gate, subscriber = guarded.set(challenge={"on_speech": False, "seconds": 4}).gate(codes=[STRANGER_CODE])
    for _ in range(5):
        ask(guarded, subscriber, "member")
        gate.hear(said["stranger"], pause=0.5)
        subscriber.next("decision")
    with guarded.open() as library:
        assert list(library.lockouts()) == ["member"]
        library.remove("member")
        library.enroll("member", sorted(speech.glob("office/fcaw/enroll/*")))
        assert library.lockouts() == {}
    ask(guarded, subscriber, "member")
    gate.hear(said["stranger"], pause=0.5)
    assert subscriber.next("decision", reason="no_match")["retry_after"] is None
    ask(guarded, subscriber)
    assert subscriber.next("decision")["reason"] == "timeout"


def test_a_loudspeaker_is_found_late_and_the_gate_hears_a_member_over_it_but_not_itself(guarded, microphone, said):
    alsa = Path(guarded.env["ALSA_CONFIG_PATH"])
    listening = "pcm.!default { type asym capture.pcm { type pulse device mic.monitor }\n"
    alsa.write_text(listening + "playback.pcm { type pulse device late } }")
    _, subscriber = guarded.set(challenge={"seconds": 3}).gate(microphone=True, codes=[MEMBER_CODE])
    subscriber.next("status", loudspeaker="absent")
    plug_in = ["pactl", "load-module", "module-remap-sink", "sink_name=late", "master=mic"]
    subprocess.run(plug_in, env=microphone.env, check=True, capture_output=True)
    subscriber.next("status", loudspeaker="present")
    recorder = guarded.spawn("sh", "-c", f"exec parec -d mic.monitor --raw --latency-msec=50 >{guarded.folder}/room")
    assert 2 < ask(guarded, subscriber)["prompt_seconds"] <= 3
    assert subscriber.next("decision")["reason"] == "timeout"
    heard = {event.get("alert", "speech") for event in subscriber.events if event["topic"] in ("speech", "alert")}
    assert heard <= {"microphone_muted"}  # until the first prompt, the virtual microphone gives only zeros
    recorder.terminate()
    assert np.count_nonzero(np.abs(np.fromfile(guarded.folder / "room", "<i2")) > 500) > 16_000
    ask(guarded, subscriber)
    microphone.say(room_tone(1), said["member"] * 0.1 / said["member"].std())
    assert subscriber.next("decision")["reason"] == "match"


@pytest.mark.parametrize("delay", [0.1, 2.0])
def test_the_prompt_is_cancelled_and_never_answers_even_under_a_members_recording(library, said, speech, delay):
    prompt, echo = shipped_prompts().code(MEMBER_CODE), EchoFilter()
    late = np.pad(prompt.samples, (int(delay * 16_000), 12_000))
    heard = convolve(late, audio(speech / "rooms/colonial-bedroom-no-treatment.flac"))
    heard = heard * 0.05 / heard.std() + room_tone(6)[: len(heard)]
    echo.expect_code(prompt)
    cleaned = np.concatenate([echo.clean(chunk) for chunk in np.array_split(heard, len(heard) // 1570)])
    assert cleaned[-32_000:].var() < heard[-32_000:].var() / 10
    recording = np.resize(said["member's talk"] * 0.03 / said["member's talk"].std(), len(heard))
    assert decisions(library, MEMBER_CODE, cleaned + recording[: len(cleaned)]) == []
    spans = np.add.outer(prompt.middles, [-3000, 3000]) + int(delay * 16_000)
    echo.expect_code(prompt)
    echo.clean(heard + recording)
    assert echo.is_prompt(spans)
    assert not echo.is_prompt(spans + 8000)


def test_audio_without_an_echo_passes_untouched(said):
    echo = EchoFilter()
    echo.expect_code(shipped_prompts().code(MEMBER_CODE))
    chunks = np.array_split(said["member"], 30)
    assert np.array_equal(np.concatenate(list(map(echo.clean, chunks))), said["member"])


def test_a_prompt_takes_three_seconds_at_most_and_each_failure_is_explained():
    for digit, length, second in itertools.product("0123456789", (5, 6, 7), (False, True)):
        assert len(shipped_prompts().code(digit * length, second).samples) <= 3 * 16_000

    def remark(reason, **fields):
        return shipped_prompts().feedback(Decision(decision="reject", speaker=None, reason=reason, **fields))

    remarks = [remark(reason, speech_seconds=1) for reason in ("wrong_code", "no_match", "too_noisy", "expired")]
    assert len({each.tobytes() for each in [*remarks, remark("no_match", speech_seconds=1, retry_after=30)]}) == 5
    assert remark("timeout") is None
