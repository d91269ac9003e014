"""Challenge mode: a fresh code must be said in time, and the speech that carries it must be a member's."""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import VoiceActivityDetector
from voicegate.decision.allowances import Charge
from voicegate.decision.answer import Answer, AnswerState, most_readings, possible_codes
from voicegate.decision.attempt import ChallengeAttempt, FirstAnswer
from voicegate.decision.events import CodeDrawn, CoreEvent, Refusal, Verdict
from voicegate.decision.evidence import Evidence, is_within_reach
from voicegate.decision.near_voice import NearVoice, NearVoiceReader
from voicegate.decision.rules import Rules
from voicegate.decision.stream import Core, TurnState
from voicegate.protocol.events import Reason
from voicegate.recognition.digits.own.reader import OwnDigitReader
from voicegate.recognition.digits.reading import FINAL_PAUSE, CombinedReader, Reader, Recogniser, Spans
from voicegate.recognition.voice.roster import Roster

CODES_PER_MINUTE = 12
"""Bounds the pairs of codes that someone with a recorded answer can try. docs/challenge.md works that out."""
REST: Seconds = 5.0
"""After an accept, talk starts no challenge for this long, so that a word of thanks does not."""
_LONGEST_GREETING: Seconds = 6.0
"""Talk that never pauses gets its code after this long."""
_LOOK_AHEAD: Seconds = FINAL_PAUSE + 0.1
"""This much silence is added at the end of the input, so that the readers give the readings that wait for a pause."""


class GuessLimits(Protocol):
    """What the core asks of the door's limits on guessing, which outlast it."""

    def charge_code(self, possible_codes: int, most_readings: int) -> Charge:
        """Charges a first code to the door's allowance, before it is shown."""

    def share_for(self, claim: str | None) -> float:
        """The part of the false accept rate that the next voice may use."""


class ChallengeMode(Core):
    """The core in challenge mode."""

    attempt: ChallengeAttempt | None

    def __init__(
        self,
        roster: Roster | None,
        rules: Rules,
        recogniser: Recogniser,
        draw_code: Callable[[], str],
        limits: GuessLimits,
        is_prompt: Callable[[Spans], bool] = lambda _: False,
        detector: VoiceActivityDetector | None = None,
    ) -> None:
        """`is_prompt` tells whether the digits at those places in an answer were the gate's own."""
        super().__init__(roster, rules, detector)
        self._recogniser, self._draw_code, self._limits, self._is_prompt = recogniser, draw_code, limits, is_prompt
        self._near_voice = NearVoice()
        self._resting_until: Seconds = 0.0
        self._drawn_at: deque[Seconds] = deque(maxlen=CODES_PER_MINUTE)

    def recall_codes(self, ages: Iterable[Seconds]) -> None:
        """Counts codes from before a restart, the oldest first, towards the limit on codes a minute."""
        self._drawn_at.extend(self.now - age for age in ages)

    def request(self, claim: str | None) -> list[CoreEvent]:
        if self.attempt and self.attempt.claim == claim:
            return []
        if len(self._drawn_at) == CODES_PER_MINUTE and (wait := self._drawn_at[0] + 60 - self.now) > 0:
            return [Refusal("locked_out", claim, wait)]
        if reason := self._why_nobody_can_match(claim):
            return [Refusal(reason, claim)]
        self._drawn_at.append(self.now)
        code = self._draw_code()
        charge = self._limits.charge_code(possible_codes(len(code)), most_readings(len(code)))
        return self._close(Verdict("interrupted")) + self._ask(code, claim, charge)

    def finish(self) -> list[CoreEvent]:
        events = self.feed(np.zeros(round(_LOOK_AHEAD * SAMPLE_RATE), np.float32)) if self.attempt else []
        return events + super().finish()

    def expire(self) -> list[CoreEvent]:
        if self.attempt is None:
            return []
        if self.attempt.answer.has_wrong_digits:
            return self._wrong_code(self.attempt)
        return self._close(_unscored("timeout", self.attempt.answer))

    def _ask(self, code: str, claim: str | None, charge: Charge, first: FirstAnswer | None = None) -> list[CoreEvent]:
        answer = Answer(code, self._new_reader(len(code), claim), self._is_prompt, first.code if first else "")
        self.attempt = ChallengeAttempt(claim, self.rules.answer_seconds, answer=answer, charge=charge, first=first)
        return [*self._restart_listening(), CodeDrawn(code, claim, is_second=bool(first))]

    def _new_reader(self, length: int, claim: str | None) -> Reader:
        """Each code has a new reader, so that nothing said before the code can answer it.

        Only the English one starts afresh at a louder voice. A member's codebooks tell soft digits from faint talk.
        """
        english = NearVoiceReader(functools.partial(self._recogniser.begin, length))
        digits = self.roster and (self.roster.digits.only(claim) if claim else self.roster.digits)
        return CombinedReader(OwnDigitReader(digits, length), english) if digits and digits.by_name else english

    def _take_block(self, block: Block) -> list[CoreEvent]:
        self._near_voice.push(block)
        if (attempt := self.attempt) is None:
            if self._turn is TurnState.DECIDED and not self._hears_itself and self._near_voice.has_begun:
                self._turn = TurnState.JUDGING
            return []
        match attempt.answer.push(block, self._hears_itself):
            case AnswerState.RIGHT:
                return self._check_voice(attempt)
            case AnswerState.WRONG:
                return self._wrong_code(attempt)
        return self.expire() if attempt.is_overdue else []

    def _take_speech(self, utterance: Utterance, has_ended: bool) -> list[CoreEvent]:
        """Only a greeting is heard as an utterance. An answer is read block by block, whatever its pauses."""
        is_busy = self.attempt or self.now < self._resting_until
        if is_busy or self.rules.require_claim or not self.rules.challenge_on_speech:
            self._turn = TurnState.DECIDED
        elif has_ended or self._near_voice.has_paused or utterance.seconds >= _LONGEST_GREETING:
            self._turn = TurnState.DECIDED
            return self.request(None)
        return []

    def _check_voice(self, attempt: ChallengeAttempt) -> list[CoreEvent]:
        if reason := self._why_nobody_can_match(attempt.claim):
            return self._close(Verdict(reason))
        assert self.roster
        first, speech = attempt.first, Utterance(attempt.answer.blocks_to_score())
        if not speech.speech_seconds:
            return self._close(Verdict("too_short", answered=True))
        # The false accept rate is for a whole visit, so the first answer's share of a try covers the second too.
        share = first.share if first else self._limits.share_for(attempt.claim)
        earlier = first.speech if first else None
        # The first answer is half of the pooled evidence, so half of its penalty stays.
        penalty = max(attempt.answer.overlap_penalty, first.overlap_penalty / 2 if first else 0)
        evidence = Evidence(self.roster, self.rules, attempt.claim, penalty - math.log10(share), earlier)
        *progress, verdict = evidence.advance(speech, True, attempt.answer)
        assert isinstance(verdict, Verdict)
        if first:
            return [*progress, *self._close(verdict)]
        verdict = replace(verdict, share=share)
        may_be_luck = len(attempt.answer.tried) > attempt.charge.readings
        if (verdict.accepted and not may_be_luck) or not is_within_reach(verdict):
            return [*progress, *self._close(replace(verdict, answered=True, voice_tried=True))]
        closed = self._close(replace(verdict, reason="second_code"))
        first = FirstAnswer(attempt.answer.code, evidence.kept(), share, penalty)
        return [*progress, *closed, *self._ask(self._draw_code(), attempt.claim, attempt.charge, first)]

    def _wrong_code(self, attempt: ChallengeAttempt) -> list[CoreEvent]:
        return self._close(replace(_unscored("wrong_code", attempt.answer), answered=True))

    def _close(self, verdict: Verdict) -> list[CoreEvent]:
        if (attempt := self.attempt) is None:
            return []
        self._resting_until = self.now + REST * verdict.accepted
        if attempt.first:  # the first answer counts towards the lockout, however the second code ends
            verdict = replace(verdict, answered=True, voice_tried=True, prepaid_share=attempt.first.share)
        return super()._close(replace(verdict, charge=attempt.charge))


def _unscored(reason: Reason, answer: Answer) -> Verdict:
    """The verdict on an answer whose voice was not checked."""
    speech = answer.speech
    return Verdict(reason, speech_seconds=speech.speech_seconds, snr=speech.snr if speech.speech_seconds else None)
