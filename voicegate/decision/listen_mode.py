"""Listen mode: every utterance is an attempt, and one that nearly passes counts towards the next."""

import math
from dataclasses import replace
from typing import NamedTuple

from voicegate.audio.units import Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import VoiceActivityDetector
from voicegate.decision.attempt import ListenAttempt
from voicegate.decision.events import CoreEvent, Verdict
from voicegate.decision.evidence import EarlierSpeech, Evidence, is_capped, is_within_reach
from voicegate.decision.near_voice import NearVoice
from voicegate.decision.rules import Rules
from voicegate.decision.stream import Core, TurnState
from voicegate.recognition.voice.roster import Roster

# Design limits, set by hand. docs/security.md says what they allow a guesser.
FULL_TRIES = 5
SECONDS_PER_TRY: Seconds = 60
STRICTER_BY = 1.0
"""What is added to the threshold once the full tries are used up."""
_TURN_PAUSE: Seconds = 0.3
"""In talk that never pauses for long, a pause of this length may be a change of speaker."""
_SPEECH_MAY_RUN_ON: Seconds = 15.0
"""This is added to a request's deadline once speech begins, so that someone who starts late may finish."""
GO_ON_WITHIN: Seconds = 8.0
"""A near miss is kept for speech that begins this soon after it."""


class _NearMiss(NamedTuple):
    """The last attempt, if it nearly passed."""

    speech: EarlierSpeech
    kept_until: Seconds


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


class ListenMode(Core):
    """The core in listen mode. It is hands-free, and cannot tell a person from a recording of them."""

    attempt: ListenAttempt | None

    def __init__(
        self,
        roster: Roster | None,
        rules: Rules,
        claim: str | None = None,
        detector: VoiceActivityDetector | None = None,
    ) -> None:
        """`claim` holds for the whole stream, as in `verify --claim`. A request's claim holds for one attempt."""
        super().__init__(roster, rules, detector)
        self._standing_claim, self._budget = claim, TryBudget()
        self._near_voice = NearVoice()
        self._near_miss: _NearMiss | None = None
        self._has_reported_playback = self._has_paused = False

    @property
    def is_stricter(self) -> bool:
        """Whether the full tries are used up."""
        return not self._budget.has_try(self.now)

    def request(self, claim: str | None) -> list[CoreEvent]:
        self.attempt = ListenAttempt(claim, self.rules.answer_seconds)
        self._turn = TurnState.JUDGING if self.is_talking else TurnState.SILENT
        if self.segmenter.utterance:  # only what is said from now on belongs to the claim
            self.segmenter.utterance = Utterance()
        self._near_voice.forget_talk()
        return []

    def expire(self) -> list[CoreEvent]:
        was_requested = self.attempt and self.attempt.seconds_allowed < math.inf
        return self._close(Verdict("timeout")) if was_requested else []

    def interrupt(self) -> list[CoreEvent]:
        self._near_miss = None
        return super().interrupt()

    def _take_block(self, block: Block) -> list[CoreEvent]:
        if self._near_miss and self.now > self._near_miss.kept_until and not self.is_talking:
            self._near_miss = None
        if self.is_talking:
            self._near_voice.push(block)
            if not (self._hears_itself or self.segmenter.ended) and (onset := self._near_voice.take_onset()):
                self._restart_attempt_at(onset)
        else:
            self._near_voice.forget_talk()
        return self.expire() if self.attempt and self.attempt.is_overdue else []

    def _restart_attempt_at(self, onset: Utterance) -> None:
        """Drops the faint talk so far, and judges the voice that has broken into it as a new turn."""
        if (attempt := self.attempt) and attempt.evidence:
            # Without this, a voice that kept changing its level would get its guesses for free.
            if self._turn is TurnState.JUDGING and attempt.evidence.could_have_accepted:
                self._budget.spend(self.now)
            attempt.evidence = None
        self._turn, self.segmenter.utterance = TurnState.JUDGING, onset

    def _take_speech(self, utterance: Utterance, has_ended: bool) -> list[CoreEvent]:
        claim = self.attempt.claim if self.attempt else self._standing_claim
        if self.rules.require_claim and claim is None:
            self._turn = TurnState.DECIDED
            return []
        if reason := self._why_nobody_can_match(claim):
            if not (has_ended or is_capped(utterance)):
                return []
            self.attempt = self.attempt or ListenAttempt(claim)
            return self._close(Verdict(reason))
        was_rejected, evidence = self._turn is TurnState.GOES_ON, self._evidence(claim)
        turn_has_ended = was_rejected and self.segmenter.pause >= _TURN_PAUSE
        had_paused, self._has_paused = self._has_paused, self._near_voice.has_paused
        is_final = has_ended or turn_has_ended or is_capped(utterance)
        events = evidence.advance(utterance, is_final, at_pause=self._has_paused and not had_paused)
        if not (events and isinstance(verdict := events[-1], Verdict)):
            return events
        self._close(verdict)
        self._near_miss = None
        if verdict.accepted:
            return events
        if verdict.reason != "ambiguous" and evidence.could_have_accepted and is_within_reach(verdict):
            self._near_miss = _NearMiss(evidence.kept(), self.now + GO_ON_WITHIN)
            events[-1] = replace(verdict, go_on=not self.rules.require_claim)  # that door waits for the badge again
        # Later turns of talk that goes on give no rejects, except that the owner hears of a playback once.
        is_news = verdict.reason == "playback" and not self._has_reported_playback
        self._has_reported_playback = verdict.reason == "playback" or (was_rejected and self._has_reported_playback)
        if was_rejected and not is_news:
            events.pop()
        elif verdict.speech_seconds >= evidence.roster.least_speech:
            self._budget.spend(self.now)
        if not has_ended:
            # Talk that never pauses must not shut members out. So it is still followed, turn by turn, at the
            # stricter threshold and with no further rejects.
            self._turn, self.segmenter.utterance = TurnState.GOES_ON, Utterance()
        return events

    def _evidence(self, claim: str | None) -> Evidence:
        """Returns the open attempt's evidence. It starts afresh if the members or the rules have changed meanwhile."""
        assert self.roster
        attempt = self.attempt = self.attempt or ListenAttempt(claim)
        if not attempt.has_speech:
            attempt.has_speech = True
            attempt.seconds_allowed += _SPEECH_MAY_RUN_ON
        if not (attempt.evidence and attempt.evidence.roster is self.roster and attempt.evidence.rules is self.rules):
            has_full_try = self._budget.has_try(self.now) and self._turn is not TurnState.GOES_ON
            earlier = self._near_miss.speech if self._near_miss else None
            attempt.evidence = Evidence(self.roster, self.rules, claim, 0 if has_full_try else STRICTER_BY, earlier)
        return attempt.evidence
