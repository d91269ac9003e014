"""The rules of the core and the policy, with fakes for the detector, the recogniser and the voice."""

import contextlib
import itertools
import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import Clock
from voicegate.audio.voice_activity import BLOCK, SpeechFrames
from voicegate.decision import challenge_mode, listen_mode
from voicegate.decision.allowances import Charge
from voicegate.decision.answer import GUESS_ODDS, most_readings
from voicegate.decision.challenge_mode import CODES_PER_MINUTE, ChallengeMode
from voicegate.decision.events import CodeDrawn, SpeechProgress, Verdict
from voicegate.decision.lockout import FORGOTTEN_AFTER, FREE_FAILURES, Lockout, share_during_wait, wait_after
from voicegate.decision.rules import Rules
from voicegate.errors import Fault
from voicegate.gate.policy import Policy
from voicegate.gate.recorder import Recorder
from voicegate.recognition.digits.codes import code_count, is_easy, random_code
from voicegate.recognition.digits.own.codebook import DigitRoster
from voicegate.recognition.digits.reading import Heard, Reading
from voicegate.store import lockouts
from voicegate.store.database import Database

CODE, SECOND, THRESHOLD = "402738", "951627", 4.0
ROSTER = SimpleNamespace(names=["ada", "ben"], least_speech=0.5, digits=DigitRoster({}))


class Door:
    """Stands in for all that hears: a loud block is speech, and its digit and score are whatever the test says."""

    def __init__(self, mode=ChallengeMode, share=1.0, readings=56, **rules):
        self.score, self.scored, self.events, self._digit = 9.0, [], [], None
        self.is_prompt = self.hears_itself = False
        self.other_speech = 0.0
        codes = itertools.cycle([CODE, SECOND])
        if mode is ChallengeMode:
            limits = SimpleNamespace(charge_code=lambda *_: Charge(0.0, 0.0, readings), share_for=lambda _: share)
            self.core = ChallengeMode(
                ROSTER, Rules(**rules), self, lambda: next(codes), limits, lambda _: self.is_prompt, self
            )
        else:
            self.core = mode(ROSTER, Rules(**rules), None, self)

    def push(self, block):
        return SpeechFrames(None, None, 10, 5.0, 30.0) if block.any() else None

    def begin(self, length):
        said, blocks = [], itertools.count()

        def push(_):
            now = next(blocks)
            said.extend([(self._digit, now)] if self._digit else [])
            digits, spans = "".join(digit for digit, _ in said), [(at * BLOCK, (at + 1) * BLOCK) for _, at in said]
            reading = Reading(digits[-length:], tuple(spans[-length:]), other_speech=self.other_speech)
            return Heard([reading] * (len(said) >= length), digits, (now - said[-1][1]) / 10 if said else 0)

        return SimpleNamespace(push=push)

    def attempt(self, roster, rules, claim, extra, earlier):
        def advance(utterance, final, answer=None, at_pause=False):
            if not final:
                return []
            self.scored.append((earlier or 0) + utterance.speech_seconds)
            reason = "match" if self.score >= THRESHOLD + extra else "no_match"
            return [Verdict(reason, "ada", self.score, THRESHOLD + extra, utterance.speech_seconds, claim)]

        return SimpleNamespace(
            advance=advance, roster=roster, rules=rules, could_have_accepted=True, kept=lambda: self.scored[-1]
        )

    def hear(self, script):
        """A character for each block: a digit, "w" for a word, "," for distant talk and " " for silence."""
        events = []
        for sound in script:
            self._digit = sound if sound.isdigit() else None
            events += self.core.feed(
                np.resize(np.float32([1, -1]), BLOCK) * {" ": 0, ",": 0.01}.get(sound, 0.1), self.hears_itself
            )
        return self._outcomes(events)

    def request(self, claim=None):
        return self._outcomes(self.core.request(claim))

    def _outcomes(self, events):
        self.events += events
        return [
            getattr(event, "reason", None) or event.code for event in events if not isinstance(event, SpeechProgress)
        ]


@pytest.fixture(scope="module")
def door():
    doors = []
    with pytest.MonkeyPatch.context() as patch:
        for module in (challenge_mode, listen_mode):
            patch.setattr(module, "Evidence", lambda *arguments: doors[-1].attempt(*arguments))
        yield lambda *arguments, **options: doors.append(Door(*arguments, **options)) or doors[-1]


def pause(seconds):
    return " " * round(seconds * 10)


@pytest.mark.parametrize(
    "answer",
    [CODE, "40  " + CODE, "402www738", pause(1.3).join(CODE), "402" + pause(8) + "738", ",,4,0,2,7,3,8", "www" + CODE],
)
def test_the_last_digit_decides_and_only_the_digits_are_scored(door, answer):
    gate = door()
    gate.request()
    assert gate.hear(answer[:-1]) == []
    assert gate.hear(answer[-1]) == ["match"]
    assert [event.live for event in gate.events if isinstance(event, Verdict)] == [True]
    assert gate.scored == [0.6]


def test_other_speech_over_the_digits_raises_the_threshold_for_that_answer_and_half_as_much_for_the_next(door):
    gate = door()
    gate.score, gate.other_speech = THRESHOLD + 1, 0.25
    gate.request()
    assert gate.hear(CODE) == ["second_code", SECOND]
    gate.other_speech = 0.1
    assert gate.hear(SECOND) == ["no_match"]
    assert [event.threshold for event in gate.events if isinstance(event, Verdict)] == [THRESHOLD + 3, THRESHOLD + 1.5]


@pytest.mark.parametrize(
    ("answer", "reason", "counted"),
    [
        ("402739" + pause(1.5), "wrong_code", True),
        ("9516" + pause(2.6), "wrong_code", True),
        ("w" * 150, "timeout", False),
        ("4027" + pause(15), "timeout", False),
        (pause(14.9) + CODE, "timeout", False),
    ],
)
def test_other_answers(door, answer, reason, counted):
    gate = door(challenge_on_speech=False)
    gate.request()
    assert gate.hear(answer) == [reason]
    assert [event.answered for event in gate.events if isinstance(event, Verdict)] == [counted]


def test_what_was_said_before_the_code_is_no_answer(door):
    gate = door(challenge_on_speech=False)
    assert gate.hear(CODE[:5]) + gate.request() + gate.hear(CODE[5:] + pause(3)) == [CODE]


def test_a_recital_is_cut_off_before_it_has_had_one_chance_in_ten_thousand(door):
    gate = door()
    gate.request()
    assert gate.hear("".join(map(str, range(100, 130))) + CODE) == ["wrong_code"]
    for length in range(5, 11):
        assert 1 <= most_readings(length) <= code_count(length) / GUESS_ODDS


def test_codes_are_easy_and_are_counted_rightly():
    assert not any(map(is_easy, ["000009", "402238", "412127", "912345", "876501"]))
    assert code_count(4) == sum(is_easy(f"{number:04d}") for number in range(10_000))
    codes = [random_code(6) for _ in range(300)]
    assert all(map(is_easy, codes))
    assert len(set(codes)) > 290


@pytest.mark.parametrize(("together", "reason"), [(4.1, "match"), (3.9, "no_match")])
def test_a_near_miss_earns_one_second_code_and_both_are_scored_together(door, together, reason):
    gate = door()
    gate.score = THRESHOLD - 1
    assert gate.request() + gate.hear(CODE) == [CODE, "second_code", SECOND]
    gate.score = together
    assert gate.hear(CODE + pause(3) + SECOND) == [reason]
    first, second = (event for event in gate.events if isinstance(event, Verdict))
    assert (first.answered, second.answered, gate.scored) == (False, True, [0.6, 1.2])
    assert [event.is_second for event in gate.events if isinstance(event, CodeDrawn)] == [False, True]


def test_a_far_miss_earns_none_and_a_second_code_left_unanswered_is_a_failure(door):
    gate = door()
    gate.score = 0.0
    assert gate.request() + gate.hear(CODE) == [CODE, "no_match"]
    gate.score = THRESHOLD - 1
    assert gate.request() + gate.hear(SECOND + pause(16)) == [SECOND, "second_code", CODE, "timeout"]
    assert gate.events[-1].answered
    assert gate.events[-1].voice_tried


@pytest.mark.parametrize(
    ("readings", "answer", "outcome"),
    [(56, "40" + CODE, "match"), (1, CODE, "match"), (1, "40" + CODE, "second_code"), (0, CODE, "second_code")],
)
def test_a_reading_past_the_doors_allowance_earns_a_second_code_and_no_accept(door, readings, answer, outcome):
    gate = door(readings=readings)
    assert (gate.request() + gate.hear(answer))[1] == outcome
    if outcome == "second_code":
        assert gate.hear("95" + SECOND) == ["match"]


@pytest.mark.parametrize(("score", "reason"), [(5.2, "match"), (4.9, "second_code")])
def test_a_lockout_raises_the_threshold(door, score, reason):
    gate = door(share=0.1)
    gate.score = score
    assert (gate.request() + gate.hear(CODE))[1] == reason


def test_thanks_start_no_code_but_a_touch_or_a_later_greeting_does(door):
    gate = door()
    assert gate.hear("www" + pause(0.6) + CODE + CODE + pause(1.5) + "www" + pause(3)) == [CODE, "match"]
    assert gate.hear("www" + pause(0.6) + SECOND + "ww") == [SECOND, "match"]
    assert gate.request() == [CODE]


def test_a_greeting_is_heard_over_talk_that_never_pauses(door):
    gate = door()
    assert gate.hear("," * 400) == [CODE, "timeout"]
    assert gate.hear("wwww,,,,,,") == [SECOND]


def test_the_gates_own_voice_greets_nobody_and_takes_no_time_from_an_answer(door):
    gate = door(answer_seconds=2)
    gate.hears_itself = True
    gate.hear("w" * 20 + pause(0.3))
    gate.hears_itself = False
    gate.hear(pause(2))
    assert gate.events == []
    gate.request()
    gate.core.attempt.seconds_allowed += 3
    assert gate.hear(pause(4) + CODE) == ["match"]


def test_the_prompt_is_neither_a_right_answer_nor_a_wrong_one(door):
    gate = door()
    gate.request()
    gate.hears_itself = gate.is_prompt = True
    assert gate.hear(CODE) == []
    gate.hears_itself = gate.is_prompt = False
    assert gate.hear(pause(4) + CODE) == ["match"]


def test_codes_cannot_be_redrawn_at_will(door):
    gate = door()
    assert gate.request() + gate.request() == [CODE]
    outcomes = [outcome for claim in ["ada", "ben"] * 10 for outcome in gate.request(claim)]
    assert sum(map(str.isdigit, outcomes)) == outcomes.count("interrupted") == CODES_PER_MINUTE - 1
    assert outcomes[-1] == "locked_out"


@given(
    st.lists(st.sampled_from([CODE, SECOND, "95", "www", pause(3), "ada", "ben", "touch", "gap", "near"]), max_size=25)
)
def test_every_code_ends_in_exactly_one_decision(door, steps):
    gate = door(answer_seconds=5)
    for step in steps:
        if step in ("ada", "ben", "touch"):
            gate.request(None if step == "touch" else step)
        elif step == "gap":
            gate.events += gate.core.interrupt()
        elif step == "near":
            gate.score = THRESHOLD - 1
        else:
            gate.hear(step)
    events = gate.events + gate.core.finish()
    kinds = [
        type(each)
        for each in events
        if not isinstance(each, SpeechProgress) and getattr(each, "reason", "") != "locked_out"
    ]
    assert kinds == [CodeDrawn, Verdict] * (len(kinds) // 2)
    talk = [each.state for each in events if isinstance(each, SpeechProgress)]
    assert talk == ["start", "end"] * (len(talk) // 2)


def test_listening_gives_one_reject_for_a_turn_and_then_needs_more(door):
    gate = door(listen_mode.ListenMode)
    gate.score = 0.0
    assert gate.hear("w" * 120) == ["no_match"]
    gate.score = THRESHOLD + 0.5
    assert gate.hear("w" * 60) == []
    gate.score = THRESHOLD + 1
    assert gate.hear("w" * 200) == ["match"]


def test_speech_just_after_lost_audio_is_not_judged(door):
    gate = door(listen_mode.ListenMode)
    gate.hear("www")
    assert [event.reason for event in gate.core.interrupt() if isinstance(event, Verdict)] == ["interrupted"]
    assert gate.hear("w" * 30 + pause(1)) == []
    assert gate.hear("w" * 30 + pause(1)) == ["match"]


WRONG, RIGHT = Verdict("no_match", answered=True, voice_tried=True), Verdict("match", "ada", answered=True)


def test_waits_double_from_30_seconds_to_15_minutes():
    assert [wait_after(failures) for failures in (4, 5, 6, 7, 9, 10, 5000)] == [0, 30, 60, 120, 480, 900, 900]


@pytest.mark.parametrize("every", [60 / CODES_PER_MINUTE, 37, 901])
def test_a_day_of_guessing_is_worth_no_more_than_one_try_for_each_wait(every):
    lockout, tries = Lockout(clock := Clock()), 0
    while clock.now < 24 * 3600:
        tries += lockout.share_for(None)
        lockout.count(None, accepted=False)
        clock.now += every
    assert 90 < tries <= FREE_FAILURES + 5 + math.ceil(24 * 3600 / 900)


def test_a_lockout_is_told_once_spares_other_names_and_outlasts_a_member():
    policy = Policy(lambda _: None, lockout := Lockout(clock := Clock()), Recorder())
    decided = [policy.decide(WRONG) for _ in range(7)]
    assert [verdict.retry_after for verdict, _ in decided] == [None] * 4 + [30] * 3
    assert [len(alerts) for _, alerts in decided] == [0, 0, 0, 0, 1, 0, 0]
    assert policy.decide(RIGHT) == (RIGHT, [])
    policy.decide(Verdict("wrong_code", answered=True))
    assert (lockout.share_for(None), lockout.share_for("ada")) == (share_during_wait(3), 1)
    clock.now += 30
    policy.decide(RIGHT)
    assert lockout.failures(None) == 0


def test_an_objection_or_a_failed_record_turns_an_accept_into_a_reject():
    @contextlib.contextmanager
    def full_disk():
        yield
        raise Fault("disk_full", "The disk is full.")

    assert Policy(lambda _: ("expired", None), Lockout(Clock()), Recorder()).decide(RIGHT)[0].reason == "expired"
    policy = Policy(lambda _: None, Lockout(Clock()), SimpleNamespace(writing=full_disk, keep=lambda *_: None))
    verdict, (alert,) = policy.decide(RIGHT)
    assert (verdict.reason, verdict.speaker, alert.name, policy.fault) == ("fault", None, "disk_full", "disk_full")


@given(failures=st.integers(5, 40), step=st.floats(-1e9, 0))
def test_a_lockout_always_lapses_whatever_the_clock_did(tmp_path_factory, failures, step):
    with Database.open(tmp_path_factory.getbasetemp() / "absent") as database:
        database.query("INSERT INTO lockouts VALUES ('', ?, ?, '')", [failures, time.time() - step])
        lockout = Lockout(clock := Clock())
        lockout.follow(lockouts.stored(database))
        assert lockout.wait_for(None) > 0 == lockout.wait_for("ada")
        clock.now += 900
        assert lockout.wait_for(None) == 0
        clock.now += FORGOTTEN_AFTER
        lockout.count(None, accepted=False)
        assert lockout.wait_for(None) == 0
