"""The bounds of docs/challenge.md, against seeded attackers at the real session, core, policy and store.

Only the hearing is simulated: a sound is its list of readings and its score, and a day passes on a fake clock.
"""

import bisect
import contextlib
import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

from tests.parts import Clock
from voicegate.audio.utterance import Block
from voicegate.audio.voice_activity import BLOCK, SpeechFrames
from voicegate.decision import challenge_mode, stream
from voicegate.decision.allowances import DAILY_CHANCE, DAY
from voicegate.decision.answer import GUESS_ODDS, most_readings, possible_codes
from voicegate.decision.events import Verdict
from voicegate.errors import Fault, StoreError
from voicegate.gate import session
from voicegate.gate.recorder import StoreRecorder
from voicegate.recognition.digits.codes import is_easy
from voicegate.recognition.digits.reading import Heard, Reading
from voicegate.store import lockouts

pytestmark = pytest.mark.slow

THRESHOLD, MEMBER, NEARLY, STRANGER = 3.0, 9.0, 2.5, -3.0
CLAIMS = [None, "ada", "ben"]
WORD = Block(np.resize(np.float32([0.1, -0.1]), BLOCK), SpeechFrames(None, None, 10, 5.0, 30.0))


class Door:
    def __init__(self, gate, monkeypatch):
        self.gate, self.clock, self.rng, self.events = gate, Clock(), random.Random(0), []
        self.code = None
        gate.store.database.query("PRAGMA synchronous = OFF")
        gate.store.database.query("PRAGMA journal_mode = MEMORY")
        monkeypatch.setattr(session, "steady_time", self.clock)
        monkeypatch.setattr(lockouts, "time", SimpleNamespace(time=self.clock))
        monkeypatch.setattr(stream.Core, "now", property(lambda core: self.clock.now - self._started))
        monkeypatch.setattr(session, "_recogniser", lambda: self)
        monkeypatch.setattr(challenge_mode, "Evidence", self._attempt)
        self.restart()

    def restart(self):
        """As after a power cut: an open code gets no decision."""
        self._started, self.code, self.record = self.clock.now, None, StoreRecorder(self.gate.door)
        self.session = session.Session(self.gate.door, 16_000, self._draw, session.DaemonHooks(self.record))

    def _draw(self):
        digits = self.gate.settings.challenge.digits
        while not is_easy(code := f"{self.rng.randrange(10**digits):0{digits}d}"):
            pass
        return code

    def begin(self, length):
        return SimpleNamespace(push=lambda _: Heard([Reading(each, ((0, BLOCK),)) for each in self._readings]))

    def _attempt(self, roster, rules, claim, extra, earlier):
        def advance(utterance, final, answer):
            score = self._score
            reason = "match" if score >= THRESHOLD + extra else "no_match"
            return [Verdict(reason, claim or "ada", score, THRESHOLD + extra, 1.5, claim)]

        return SimpleNamespace(advance=advance, kept=lambda: None)

    def take(self, events):
        """Returns the last decision."""
        self.events += events
        for event in events:
            if event.topic == "challenge":
                self.code = event.code
            elif event.topic == "decision" and event.reason != "locked_out":
                self.code = None
        return next((event for event in reversed(events) if event.topic == "decision"), None)

    def ask(self, claim=None):
        """Returns whether a new code was drawn."""
        self.take(events := self.session.request(claim))
        return any(event.topic == "challenge" for event in events)

    def say(self, score, misreadings=0):
        """Says the open code, after other readings."""
        self._readings = [f"x{number}" for number in range(misreadings)] + [self.code]
        self._score = score
        return self.take(self.session._publish(self.session._core._take_block(WORD)))

    def let_in_member(self):
        """Returns how many codes that took."""
        self.leave()
        while not self.ask():
            self.clock.now += 5
        reasons = [self.say(MEMBER).reason]
        if self.code:
            reasons.append(self.say(MEMBER).reason)
        assert reasons in (["match"], ["second_code", "match"])
        return len(reasons)

    def leave(self):
        self.take(self.session.expire())

    def pass_by(self, times):
        for _ in range(times):
            self.clock.now += 6
            assert self.ask()
            self.leave()

    def alerts(self, name):
        return [event for event in self.events if event.topic == "alert" and event.alert == name]


@pytest.fixture
def simulate(door, monkeypatch):
    with contextlib.ExitStack() as stack:

        def start(digits=6):
            door.set(gate={"mode": "challenge"}, challenge={"digits": digits}, decision={"learn": False})
            return Door(stack.enter_context(door.open()), monkeypatch)

        yield start


def worst_day(amounts):
    """The greatest sum in any 24 hours, of pairs of a time and an amount."""
    times, sums = [time for time, _ in amounts], [0, *itertools.accumulate(amount for _, amount in amounts)]
    return max(sums[bisect.bisect_left(times, time + DAY)] - sums[at] for at, time in enumerate(times))


def meddle(door, odds):
    """What an attacker might do, or wait for, to get the door to forget."""
    match door.rng.randrange(odds):
        case 0:
            door.restart()
        case 1:
            door.take(door.session.interrupt())
        case 2:
            door.let_in_member()
        case 3:
            door.gate.store.database.mark_changed()


@pytest.mark.parametrize(("digits", "every", "days"), [(6, 30, 1), (6, 200, 2), (5, 200, 2), (7, 100, 1)])
def test_a_recording_that_waits_for_its_code_gets_in_on_one_day_in_a_thousand(simulate, digits, every, days):
    """The recording has every reading that is allowed. Its exact chance at each code is summed, for want of luck."""
    door, chances = simulate(digits), []
    word_odds, claims = most_readings(digits) / possible_codes(digits), itertools.cycle(CLAIMS)
    while door.clock.now < days * DAY:
        door.clock.now += door.rng.uniform(0, 2 * every)
        if door.ask(next(claims)):
            alone = door.session._core.attempt.charge.readings / possible_codes(digits)
            chances.append((door.clock.now, alone + (word_odds - alone) * word_odds))
        meddle(door, 800 // every + 20)
    assert 7.5e-4 < worst_day(chances) < 1e-3
    assert len(chances) * word_odds / days > 0.03  # what it would be if each code counted alone
    assert door.alerts("unanswered_codes")


def test_the_bound_holds_at_the_highest_rate_of_codes():
    assert DAILY_CHANCE + challenge_mode.CODES_PER_MINUTE * 24 * 60 / GUESS_ODDS**2 < 1e-3


def test_the_door_admits_on_one_code_exactly_the_readings_that_it_charged_for(simulate):
    door, admitted = simulate(), {}
    for unanswered in (0, 2, 3, 287, 288):
        for misreadings in (0, 1, 55):
            door.gate.clear_lockout()
            door.pass_by(unanswered)
            door.clock.now += 6
            door.ask()
            admitted.setdefault(unanswered, []).append(door.say(MEMBER, misreadings=misreadings).accepted)
            door.leave()
    every, first, none = [True] * 3, [True, False, False], [False] * 3
    assert admitted == {0: every, 2: every, 3: first, 287: first, 288: none}


def test_members_use_up_nothing_and_get_in_all_day_among_passers_by(simulate):
    door = simulate()
    assert {door.let_in_member() for _ in range(400)} == {1}
    assert not door.alerts("unanswered_codes")
    door.clock.now += 60
    codes = [(door.pass_by(100), door.let_in_member())[1] for _ in range(12)]
    assert codes == [1] * 2 + [2] * 10
    assert len(door.alerts("unanswered_codes")) == 2  # at the 289th code, and an hour later
    assert not door.alerts("lockout")
    door.clock.now += DAY
    assert door.let_in_member() == 1


def test_a_restart_does_not_lift_the_limit_of_twelve_codes_a_minute(simulate):
    door, drawn = simulate(), 0
    while door.clock.now < 59:
        door.restart()
        drawn += door.ask()
        door.clock.now += 1
    assert drawn == 12


@pytest.mark.parametrize(("every", "days"), [(100, 1), (300, 2)])
def test_a_stranger_who_says_each_code_has_106_tries_a_day_whatever_else_happens(simulate, every, days):
    door, tries = simulate(), []
    while door.clock.now < days * DAY:
        door.clock.now += door.rng.uniform(0, 2 * every)
        door.leave()
        if door.ask(door.rng.choice(CLAIMS)):
            decision = door.say(door.rng.choice([STRANGER, NEARLY]))
            tries.append((door.clock.now, 10 ** (THRESHOLD - decision.threshold)))
            if decision.reason == "second_code" and door.rng.random() < 0.5:
                assert door.say(NEARLY).threshold == decision.threshold  # a second look, and no further try
        meddle(door, 12)
    assert 90 < worst_day(tries) <= 106
    assert door.alerts("lockout")


def fail(door, claim=None):
    door.clock.now += 6
    door.ask(claim)
    return door.say(STRANGER)


def test_an_accept_forgives_wrong_codes_but_not_the_voices_that_failed(simulate):
    door = simulate()
    for _ in range(4):
        door.ask()
        door.take(door.session._publish(door.session._core._wrong_code(door.session._core.attempt)))
    door.let_in_member()
    assert [fail(door).retry_after for _ in range(4)] == [None] * 4
    door.let_in_member()
    assert fail(door).retry_after == 30


def test_names_share_the_doors_tries_which_the_owner_sees_and_can_clear(simulate):
    door = simulate()
    waits = [fail(door, claim).retry_after for claim in CLAIMS * 3]
    assert waits == [None] * 8 + [pytest.approx(900 - 8 * 6, abs=1)]
    assert [alert.detail.split(";")[0] for alert in door.alerts("lockout")] == [
        "Too many voices have failed at this door"
    ]
    door.restart()
    assert door.gate.lockouts() == {None: pytest.approx(852)}
    assert fail(door, "ada").threshold > THRESHOLD + 0.25
    door.gate.clear_lockout()
    assert (fail(door, "ada").threshold, door.gate.lockouts()) == (THRESHOLD, {})


def test_a_code_that_could_not_be_recorded_lets_nobody_in_alone(simulate, monkeypatch):
    def full_disk(*_):
        raise Fault("disk_full", "The disk is full.")

    door = simulate()
    with monkeypatch.context() as patch:
        patch.setattr(door.record, "keep_allowances", full_disk)
        assert door.ask()
    assert len(door.alerts("disk_full")) == 1
    assert door.say(MEMBER).reason == "second_code"


def test_a_damaged_count_is_refused_with_a_remedy_that_works(simulate):
    door = simulate()
    door.gate.store.database.set_setting("allowances_spent", "[")
    with pytest.raises(StoreError, match="clear-lockout"):
        door.restart()
    door.gate.clear_lockout()
    door.restart()
    assert door.let_in_member() == 1
