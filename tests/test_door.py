"""Each door's own threshold: what it takes from its members, what it learns, and what it tells the owner."""

import functools
import itertools
import json
import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitting.populations import speakers_of
from tests.parts import assert_refused, audio, room_tone, voice
from tests.test_store import execute, placed
from voicegate.audio.utterance import utterances_in
from voicegate.decision.events import Observation, Verdict
from voicegate.decision.evidence import Evidence
from voicegate.decision.lockout import Lockout
from voicegate.decision.rules import Rules
from voicegate.gate.models import load_model
from voicegate.gate.recorder import StoreRecorder
from voicegate.recognition.voice.calibration import Calibration
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.learning import MOST_CAUTION, MOST_SHARE, LearntVoice, NearMissCount, NearMisses
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.store import arrays, learnt
from voicegate.tools.doctor.findings import check
from voicegate.tools.doctor.voices import CHECKS
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.trials import cached_recordings, enrol_speakers

ADA, STRANGER = audio(voice("ada-try")), audio(voice("stranger-try"))
BOTH = frozenset(("ada", "ben"))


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
@pytest.mark.slow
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


def test_only_a_cohort_of_more_than_three_lowers_the_offset_further_and_only_up_to_a_door_of_thirty():
    calibration = replace(Calibration.linear(0.5, 0.05), size_relief=0.02)
    offsets = [float(calibration.offsets({}, members - 1)) for members in (1, 2, 4, 8, 30, 500)]
    assert offsets == pytest.approx([0.5, 0.5, 0.5, 0.494, 0.4825, 0.4825], abs=1e-4)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 300)), max_size=8))
def test_nothing_heard_lowers_the_threshold_or_raises_it_without_bound(runs):
    counts = NearMisses()
    for near_miss in (near_miss for near_miss, length in runs for _ in range(length)):
        before, counts = counts, counts.after(BOTH if near_miss else None)
        assert before.caution <= counts.caution <= MOST_CAUTION


def test_near_misses_at_the_calibrated_rate_leave_a_door_as_it_is():
    counts = NearMisses()
    for near_miss in np.random.default_rng(0).random(5000) < 0.02:
        counts = counts.after(BOTH if near_miss else None)
    assert counts.caution == 0


def test_a_door_that_hears_near_misses_grows_stricter_until_the_owner_resets_it(door, gate):
    usual = gate.verify(ADA, 16_000).threshold
    assert findings(gate)["strangers"].text.startswith("The door is set to let in about 1 stranger's visit in 1,000,")
    keep(gate, Verdict("no_match", observation=Observation(BOTH)), 40)
    keep(gate, Verdict("no_match", observation=Observation(frozenset())), 400)
    assert gate.verify(ADA, 16_000).threshold == pytest.approx(usual + MOST_CAUTION, abs=0.01)
    found = findings(gate)["strangers"]
    assert (found.mark, "unlearn" in found.text) == ("note", True)
    assert Rules(threshold=3.0).threshold_for(2, gate.door.roster().caution) == 3.0
    assert_refused(door.run("unlearn", "nobody"), "nobody")
    door.ok("unlearn")
    assert gate.verify(ADA, 16_000).threshold == usual
    assert gate.log()[-1].what == "learning reset"


PAIRS = st.sampled_from([None, *map(frozenset, ("ab", "ac", "cd"))])


@given(st.lists(st.tuples(PAIRS, st.integers(1, 120)), max_size=6))
def test_a_removal_takes_back_only_the_caution_that_the_member_caused(runs):
    counts = NearMisses()
    for pair in (pair for pair, length in runs for _ in range(length)):
        counts = counts.after(pair)
    assert counts.without("z") == counts
    assert counts.without("a").caution <= counts.caution
    assert counts.without("a").without("c").caution == 0


@pytest.mark.parametrize("order", [1, -1])
def test_caution_with_another_cause_outlasts_a_removal_and_any_harmless_attempts(order):
    double, other = [frozenset("ab")] * 40, [frozenset("cd"), None, None] * 100
    first, second = [double, other][::order]
    both, other_alone = (
        functools.reduce(NearMisses.after, heard + [None] * 1000, NearMisses()) for heard in (first + second, other)
    )
    assert both.without("a").caution == pytest.approx(other_alone.caution, abs=0.11) and other_alone.caution > 0.5
    assert both.without("a").without("d").caution == 0


def test_damaged_near_misses_stop_the_gate_and_a_restore_brings_back_the_caution(door, gate):
    keep(gate, Verdict("no_match", observation=Observation(BOTH)), 40)
    gate.backup(door.folder / "copy.db")
    ((blob,),) = gate.store.database.query("SELECT record FROM near_misses")
    gate.store.database.query("UPDATE near_misses SET record = ?", [blob.replace(b"peaks", b"peeks")])
    assert_refused(door.run("verify", voice("ada-try")), "restore")
    door.ok("restore", "copy.db")
    assert gate.door.roster().caution == MOST_CAUTION


def test_near_misses_of_very_many_pairs_all_count_and_take_little_room():
    counts = NearMisses()
    for number in range(1000):
        counts = counts.after(frozenset((f"{number:024}", f"{number + 1:024}")))
    assert counts.recent.total == pytest.approx(counts.recent.attempts) and len(msgspec.json.encode(counts)) < 50_000


def test_a_double_enrolment_raises_an_alert_and_mending_it_lowers_the_caution(door, gate):
    gate.enroll("eve", voice("ada-enrol"))
    daemon, subscriber = door.gate()
    for _ in range(8):
        daemon.hear(ADA)
    assert "threshold is now" in subscriber.next("alert", alert="threshold_raised")["detail"]
    daemon.stdin.close()
    assert daemon.finished() == 0
    gate.rename("eve", "Eve")
    rise = [entry for entry in gate.log(outcome="change") if "caution raised" in entry.what][-1]
    assert (rise.name, rise.nearest) == ("ada", "Eve") and gate.door.roster().caution > 0
    assert "most often confused with Eve" in door.ok("log")
    gate.remove("ben")
    assert gate.door.roster().caution > 0
    gate.enroll("Eve", voice("ada-enrol"), replace=True)
    assert gate.door.roster().caution > 0
    door.ok("remove", "Eve")
    assert gate.door.roster().caution == 0 and "caution lowered to 0.0" in door.ok("log")


def test_the_caution_of_a_format_2_store_stays(site):
    counts = {"attempts": 50, "near_misses": 20, "caution": 0.6}
    blob = arrays.pack({name: np.array(value, np.float32) for name, value in counts.items()})
    execute(placed(site, 2), f"INSERT INTO learnt VALUES (NULL, x'{blob.hex()}')")
    with site.open() as gate:
        gate.remove(gate.members()[0].name)
        found = learnt.near_misses(gate.store.database)
    assert (found.recent.attempts, found.recent.total, found.caution) == (50, 20, 0.6)


def test_a_reject_is_explained_to_the_owner_but_not_to_subscribers(door, gate):
    daemon, subscriber = door.set(decision={"threshold": 30.0}).gate()
    daemon.hear(ADA)
    event = subscriber.next("decision")
    assert event["reason"] == "no_match" and "ada" not in json.dumps(event)
    (entry,) = gate.log(nearest="ADA")
    assert (entry.name, entry.nearest, entry.threshold) == (None, "ada", 30) and entry.snr > 20
    assert (entry.score, entry.speech_seconds) == (event["score"], event["speech_seconds"])
    assert gate.log(nearest="ben") == []
    for text in (door.ok("log", "--nearest", "ada"), door.run("verify", voice("ada-try")).stdout):
        assert re.search(r"score \S+ against 30.0, \S+ s of speech, \d+ dB above the noise, nearest to ada$", text)
    assert door.verify(voice("ada-try"))[0]["nearest"] == "ada"
    with door.open() as strict:
        claimed = strict.verify(ADA, 16_000, claim="ben")
    assert (claimed.claim, claimed.nearest) == ("ben", "ada") and "ada" not in json.dumps(claimed.payload)
    assert gate.verify(ADA, 16_000).nearest is None
    keep(gate, Verdict("no_match", "ada", claim="ada", nearest="ada"))
    assert [each.name for each in gate.log(nearest="ada")] == [None, "ada"]


def test_the_daemon_counts_what_it_hears_and_the_library_keeps_nothing(door, gate):
    before = (door.store / "voicegate.db").read_bytes()
    gate.verify(STRANGER, 16_000)
    assert any(event.topic == "decision" for event in gate.session().feed(np.concatenate([ADA, room_tone(2)])))
    assert (door.store / "voicegate.db").read_bytes() == before
    door.ok("run", "--input", voice("stranger-try"))
    assert learnt.near_misses(gate.store.database) == NearMisses(NearMissCount(attempts=1))
    assert learnt.voices(gate.store.database) == {}
    door.set(decision={"learn": False}).ok("run", "--input", voice("stranger-try"))
    assert learnt.near_misses(gate.store.database) == NearMisses(NearMissCount(attempts=1))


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
