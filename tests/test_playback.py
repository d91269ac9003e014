"""A member's voice through a phone's loudspeaker is turned away, and teaches the door nothing."""

import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from fitting.loudspeakers import filtered, high_pass, hum
from tests.parts import PROJECT, SHARED, audio, eventually, room_tone, voice
from tests.test_own_digits import CODE, SECOND, rows, said
from tests.web.consoles import Visitor, console_at
from voicegate.audio.spectrum import BANDS
from voicegate.decision.events import Observation, Verdict
from voicegate.gate.recorder import StoreRecorder
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.recognition.playback.reference import LiveSpectrum
from voicegate.store import learnt
from voicegate.tools.doctor.findings import check
from voicegate.tools.doctor.voices import CHECKS
from voicegate.tools.evaluation.corpus import find_speakers

pytestmark = pytest.mark.slow


def played(sound, loudspeaker="smartphone"):
    samples = audio(sound)
    response = audio(next((SHARED / "speech/loudspeakers").glob(f"{loudspeaker}*")))
    heard = fftconvolve(samples, response)[: len(samples)]
    return heard * samples.std() / heard.std()


def through_a_doorbell(sound):
    return filtered(audio(sound), high_pass(330, 20))


@pytest.mark.parametrize("loudspeaker", ["smartphone", "laptop"])
def test_a_played_voice_is_rejected_and_the_live_one_is_not(site, speech, speaker_model, loudspeaker):
    member = find_speakers(speech / "office")[1]
    recording = played(member.tests[0], loudspeaker)
    with site.set(voice={"frontend": "neural", "model": str(speaker_model)}).open() as gate:
        gate.enroll("member", member.enrol)
        live, replayed = gate.verify(member.tests[0]), gate.verify(recording, 16000)
        humming = hum(np.random.default_rng(1), len(recording))
        masked = gate.verify(recording + humming * recording.std() / humming.std() / 2, 16000)
    assert (live.speaker, live.playback_checked) == ("member", True)
    assert (replayed.reason, replayed.speaker, replayed.nearest, masked.reason) == (
        "playback",
        None,
        "member",
        "playback",
    )
    with site.set(decision={"check_playback": False}).open() as gate:
        unchecked = gate.verify(recording, 16000)
    assert (unchecked.speaker, unchecked.playback_checked) == ("member", False)


def test_a_playback_is_no_near_miss_and_is_reported_once_while_it_goes_on(door, speech):
    with door.set(decision={"threshold": 1.1}).open() as gate:
        events = gate.session().feed(np.concatenate((played(voice("ada-enrol")), room_tone(2))))
    assert [(each.reason, each.go_on) for each in events if each.topic == "decision"] == [("playback", False)]
    assert [(each.alert, "'ada'" in each.detail) for each in events if each.topic == "alert"] == [("playback", True)]


def test_the_right_code_from_a_phone_is_a_failure_that_names_the_voice(site, speech, speaker_model):
    site.set(gate={"mode": "challenge"}, voice={"frontend": "neural", "model": str(speaker_model)})
    with site.open() as gate:
        gate.enroll("amal", rows("amal"), 16000, digits=ROWS)
        daemon, subscriber = site.gate(codes=[CODE, SECOND])
        site.ok("request")
        daemon.hear(played(said("amal", CODE)))
        assert "'amal'" in subscriber.next("alert", alert="playback")["detail"]
        assert subscriber.next("decision")["reason"] == "playback"
        assert subscriber.next("status")["challenge"] is None
        database = gate.store.database
        assert [(each.name, each.what) for each in gate.log(outcome="reject")] == [("amal", "playback")]
        assert database.query("SELECT failures FROM lockouts") == [(1,)]
        assert (learnt.voices(database), learnt.live_spectrum(database, "amal")) == ({}, None)

        site.ok("request")
        daemon.hear(said("amal", SECOND))
        assert subscriber.next("decision", speaker="amal")["playback_checked"]
        assert learnt.live_spectrum(database, "amal").accepts == 1
        gate.remove("amal")
        assert learnt.live_spectrum_blobs(database) == {}


@pytest.mark.parametrize("version", [1, 2])
def test_members_of_an_earlier_release_are_protected_at_once(site, speech, version):
    site.store.mkdir()
    shutil.copy(PROJECT / f"tests/stores/format-{version}.db", site.store / "voicegate.db")
    with site.set(decision={"threshold": 1.1}).open() as gate:
        live = gate.examine(voice("ada-try")).verdict
        assert (live.best is not None, live.playback_checked) == (True, True)
        assert gate.verify(played(voice("ada-try")), 16000).reason == "playback"


def test_live_accepts_protect_a_member_who_enrolled_from_a_thin_memo(site, speech, speaker_model):
    site.set(voice={"frontend": "neural", "model": str(speaker_model)})
    with site.set(decision={"threshold": 1.1}).open() as gate:
        gate.enroll("ada", played(voice("ada-enrol")), 16000)
        recording, recorder = played(voice("ada-try")), StoreRecorder(gate.door)
        assert gate.verify(recording, 16000).accepted
        levels = gate.examine(voice("ada-try")).verdict.observation.band_levels
        for is_live, reason in ((False, "match"), (True, "playback")):
            for _ in range(3):
                verdict = Verdict("match", "ada", answered=is_live, observation=Observation(None, band_levels=levels))
                recorder.learn_from(verdict)
            assert gate.verify(recording, 16000).reason == reason
        assert gate.verify(voice("ada-try")).accepted
        gate.unlearn("ada")
        assert gate.verify(recording, 16000).accepted


@given(st.lists(st.integers(-30, 15), max_size=40))
def test_no_run_of_accepts_makes_a_reference_thinner(basses):
    spectrum = LiveSpectrum(*np.zeros((2, BANDS), np.float32), 0)
    for bass in basses:
        before, spectrum = spectrum, spectrum.after(np.where(np.arange(BANDS) < 9, bass, 0).astype(np.float32))
        assert (spectrum.fullest >= before.fullest).all()


def test_a_microphone_with_no_low_end_admits_members_and_says_that_it_cannot_check(site):
    with site.set(decision={"threshold": 2.0}).open() as gate:
        gate.enroll("ada", through_a_doorbell(voice("ada-enrol")), 16000)
        finding = next(check("", lambda: CHECKS["playback"](gate.settings)))
    assert (finding.mark, "no low end" in finding.text) == ("note", True)
    soundfile.write(thin := site.folder / "thin.wav", through_a_doorbell(voice("ada-try")), 16000)
    assert "not checked for playback" in site.ok("verify", thin)
    daemon, subscriber = site.gate()
    assert subscriber.next("status")["playback_check"] == "no_low_end"
    daemon.hear(through_a_doorbell(voice("ada-try")))
    decision = subscriber.next("decision")
    assert (decision["speaker"], decision["playback_checked"]) == ("ada", False)
    with console_at(site) as url, Visitor(url) as owner:
        owner.sign_in()
        eventually(lambda: "no low end" in owner.get("/").text)
