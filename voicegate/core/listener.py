"""Listen mode: every utterance is an attempt."""

import math

from voicegate.audio.units import Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.vad import VoiceDetector
from voicegate.core.attempt import Attempt, is_capped
from voicegate.core.events import Event, Verdict
from voicegate.core.rules import Rules
from voicegate.core.stream import Core, Turn
from voicegate.voice.frontend import Roster

FULL_TRIES = 5
SECONDS_PER_TRY: Seconds = 60
STRICT_DECADES = 1.0
_TURN_PAUSE: Seconds = 0.3


class TryBudget:
    """Rejects use up full tries, which come back slowly. Past them, a try needs a higher score.

    So an hour of talk is worth a bounded number of guesses, yet a member who speaks clearly still gets in.
    """

    def __init__(self) -> None:
        self._refilled_at: Seconds = 0.0

    def has_try(self, now: Seconds) -> bool:
        return self._refilled_at - now <= (FULL_TRIES - 1) * SECONDS_PER_TRY

    def spend(self, now: Seconds) -> None:
        if self.has_try(now):
            self._refilled_at = max(self._refilled_at, now) + SECONDS_PER_TRY


class Listener(Core):
    def __init__(
        self, roster: Roster | None, rules: Rules, claim: str | None = None, detector: VoiceDetector | None = None
    ) -> None:
        """`claim` holds for the whole stream, as in `verify --claim`. A request's claim holds for one attempt."""
        super().__init__(roster, rules, detector)
        self._standing_claim = self._claim = claim
        self._deadline: Seconds = math.inf
        self._attempt: Attempt | None = None
        self._budget = TryBudget()

    def request(self, claim: str | None) -> list[Event]:
        self._claim, self._deadline = claim, self.now + self.rules.answer_seconds
        self._attempt, self._turn = None, Turn.HEEDED if self.is_talking else Turn.SILENT
        if self.segmenter.utterance:  # only what is said from now on belongs to the claim
            self.segmenter.utterance = Utterance()
        return []

    def expire(self) -> list[Event]:
        return [] if self._deadline == math.inf else [self._close(Verdict("timeout", claim=self._claim))]

    def _take(self, block: Block) -> list[Event]:
        return self.expire() if self.now >= self._deadline and self._attempt is None else []

    def _abandon(self) -> list[Event]:
        waiting = self._attempt or self._deadline < math.inf
        return [self._close(Verdict("interrupted", claim=self._claim))] if waiting else []

    def _hear(self, utterance: Utterance, ended: bool) -> list[Event]:
        if self.rules.require_claim and self._claim is None:
            self._turn = Turn.SPENT
            return []
        if refusal := self._nobody_to_match(self._claim):
            return [self._close(refusal)] if ended or is_capped(utterance) else []
        assert self.roster
        overrun = self._turn is Turn.OVERRUN
        if not (self._attempt and self._attempt.roster is self.roster and self._attempt.rules is self.rules):
            extra = 0 if self._budget.has_try(self.now) and not overrun else STRICT_DECADES
            self._attempt = Attempt(self.roster, self.rules, self._claim, extra)
        turn_ended = overrun and self.segmenter.pause >= _TURN_PAUSE
        events = self._attempt.advance(utterance, ended or turn_ended or is_capped(utterance))
        if not (events and isinstance(verdict := events[-1], Verdict)):
            return events
        self._close(verdict)
        if verdict.accepted:
            return events
        if overrun:
            events.pop()
        elif verdict.speech_seconds >= self.roster.frontend.least_speech:
            self._budget.spend(self.now)
        if not ended:
            # Talk that never pauses must not shut members out. So it is still followed, turn by turn, at the
            # strict threshold and with no further rejects.
            self._turn, self.segmenter.utterance = Turn.OVERRUN, Utterance()
        return events

    def _close(self, verdict: Verdict) -> Verdict:
        self._attempt, self._claim, self._deadline = None, self._standing_claim, math.inf
        self._spend_turn()
        return verdict
