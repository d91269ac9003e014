"""Each door's own threshold: what it takes from its members, what it learns, and what it tells the owner."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitting.populations import speakers_of
from tests.parts import assert_refused, audio, room_tone, voice
from voicegate.audio.utterance import utterances_in
from voicegate.decision.events import Observation, Verdict
from voicegate.decision.evidence import Evidence
from voicegate.decision.lockout import Lockout
from voicegate.decision.rules import Rules
from voicegate.gate.models import load_model
from voicegate.gate.recorder import StoreRecorder
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.learning import MOST_CAUTION, MOST_SHARE, LearntVoice, NearMisses
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.store import learnt
from voicegate.tools.doctor.findings import check
from voicegate.tools.doctor.voices import CHECKS
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.trials import cached_recordings, enrol_speakers

ADA, STRANGER = audio(voice("ada-try")), audio(voice("stranger-try"))


def keep(gate, verdict, times=1):
    record = StoreRecorder(gate.door)
    with record.writing():
        for _ in range(times):
            record.keep(verdict, Lockout(lambda: 0.0))


def answer(gate, samples, rules=None):
    """The verdict on a whole utterance, as for the answer to a challenge."""
    (utterance,) = utterances_in(samples)
    verdict = Evidence(gate.door.roster(), rules or Rules()).advance(utterance, is_final=True)[-1]
    return replace(verdict, answered=True)


def findings(gate):
    return {title: next(check(title, lambda test=test: test(gate.settings))) for title, test in CHECKS.items()}


@pytest.mark.parametrize(
    ("name", "population"), [("neural", "office+speed 1.2"), ("mfcc", "office+telephone"), ("mfcc", "office+hiss")]
)
def test_what_people_share_does_not_make_strangers_into_members(site, speech, speaker_model, name, population):
    with site.set(voice={"model": str(speaker_model)}).open() as gate:
        frontend = load_model(gate.settings, name)
    people = [replace(each, tests=each.tests[:2]) for each in itertools.islice(speakers_of(speech, population), 5)]
    prints, people = enrol_speakers(frontend, people, print)
    everyone = ModelGroup.of_voiceprints(frontend, prints)
    doors = [everyone.only(names) for size in (1, 4) for names in itertools.combinations(prints, size)]
    admitted = [
        (take.speaker, speaker)
        for take in cached_recordings(people, everyone)
        for door in doors
        if (speaker := take.play(Rules(), door).verdict.speaker)
    ]
    assert all(speaker == name for speaker, name in admitted)
    assert admitted or name == "mfcc"


def test_alike_members_make_a_door_stricter_and_unlike_ones_relax_it_only_so_far(gate):
    frontend, ada, ben = gate.door.roster().groups[0].model, *map(gate.store.voiceprints, ("ada", "ben"))
    noise = unit(np.random.default_rng(0).normal(size=(3, *ada[0]["means"].shape)))
    unlike = [[ben[0] | {"means": 3 * each - unit(ada[0]["means"])}] for each in noise]

    def score(others):
        roster = ModelGroup.of_voiceprints(frontend, {"ada": ada} | {str(n): prints for n, prints in enumerate(others)})
        return CachedRecording("ada", ADA, roster).peak_scores(roster)[0]

    alone, calibration = score([]), frontend.calibration
    assert score([ada] * 3) < alone - 0.5
    assert alone < score(unlike) <= alone + calibration.most_relief / calibration.slope + 1e-3


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 300)), max_size=8))
def test_nothing_heard_lowers_the_threshold_or_raises_it_without_bound(runs):
    counts = NearMisses()
    for near_miss in (near_miss for near_miss, length in runs for _ in range(length)):
        before, counts = counts, counts.after(near_miss)
        assert before.caution <= counts.caution <= MOST_CAUTION


def test_near_misses_at_the_calibrated_rate_leave_a_door_as_it_is():
    counts = NearMisses()
    for near_miss in np.random.default_rng(0).random(5000) < 0.02:
        counts = counts.after(near_miss)
    assert counts.caution == 0


def test_a_door_that_hears_near_misses_grows_stricter_until_the_owner_resets_it(door, gate):
    usual = gate.verify(ADA, 16_000).threshold
    assert findings(gate)["strangers"].text.startswith("The door is set to let in about 1 stranger's attempt in 1,000,")
    keep(gate, Verdict("no_match", observation=Observation(True)), 40)
    keep(gate, Verdict("no_match", observation=Observation(False)), 400)
    assert gate.verify(ADA, 16_000).threshold == pytest.approx(usual + MOST_CAUTION, abs=0.01)
    found = findings(gate)["strangers"]
    assert (found.mark, "unlearn" in found.text) == ("note", True)
    assert Rules(threshold=3.0).threshold_for(2, gate.door.roster().caution) == 3.0
    assert_refused(door.run("unlearn", "nobody"), "nobody")
    door.ok("unlearn")
    assert gate.verify(ADA, 16_000).threshold == usual
    assert gate.log()[-1].what == "learning reset"


def test_the_daemon_counts_what_it_hears_and_the_library_keeps_nothing(door, gate):
    before = (door.store / "voicegate.db").read_bytes()
    gate.verify(STRANGER, 16_000)
    assert any(event.topic == "decision" for event in gate.session().feed(np.concatenate([ADA, room_tone(2)])))
    assert (door.store / "voicegate.db").read_bytes() == before
    door.ok("run", "--input", voice("stranger-try"))
    assert learnt.near_misses(gate.store.database) == NearMisses(attempts=1)
    assert learnt.voices(gate.store.database) == {}
    door.set(decision={"learn": False}).ok("run", "--input", voice("stranger-try"))
    assert learnt.near_misses(gate.store.database) == NearMisses(attempts=1)


def test_only_clear_live_accepts_teach_a_voiceprint_and_only_so_far(site, speaker_model):
    with site.set(voice={"frontend": "neural", "model": str(speaker_model)}).open() as gate:
        gate.enroll("ada", voice("ada-enrol"))
        database, (enrolment,) = gate.store.database, gate.store.voiceprints("ada")
        clear, stranger = answer(gate, ADA), answer(gate, STRANGER, Rules(threshold=-99))
        assert (clear.live, stranger.live) == (True, True)
        for verdict in (stranger, replace(clear, answered=False), replace(clear, reason="disabled")):
            keep(gate, verdict)
        assert learnt.voices(database) == {}

        keep(gate, clear, 64)
        gate.rename("ada", "Ada L")
        assert learnt.voices(database)["Ada L"].share == MOST_SHARE
        assert answer(gate, ADA).score > clear.score
        assert answer(gate, STRANGER).score < 0
        assert np.array_equal(gate.store.voiceprints("Ada L")[0]["embeddings"], enrolment["embeddings"])
        gate.unlearn("ada l")
        assert answer(gate, ADA).score == clear.score
        keep(gate, replace(clear, best="Ada L"))
        gate.remove("Ada L")
        assert database.query("SELECT * FROM learnt") == []


@given(st.integers(0, 1000), st.integers(1, 200))
def test_a_learnt_voice_stays_among_its_lessons(seed, count):
    first, *rest = unit(np.random.default_rng(seed).normal(size=(count, 8)))
    voice = LearntVoice(first)
    for lesson in rest:
        voice = voice.after(lesson)
    assert np.linalg.norm(voice.mean) <= 1 + 1e-5
    assert 0 < voice.share <= MOST_SHARE


def test_doctor_names_members_who_are_easily_confused(gate):
    assert findings(gate)["look-alikes"].mark == "ok"
    gate.store.enrol("eve", "new", gate.door.roster().groups[0].model.id, gate.store.voiceprints("ada")[0], 15)
    found = findings(gate)["look-alikes"]
    assert (found.mark, "'ada' and 'eve'" in found.text, "ben" in found.text) == ("note", True, False)
