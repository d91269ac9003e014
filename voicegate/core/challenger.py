"""Challenge mode: a fresh code must be said in time, and the speech that carries it must be a member's."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voicegate.access.allowances import Charge
from voicegate.audio.units import SAMPLE_RATE, Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.vad import VoiceDetector
from voicegate.core.answer import Answer, Standing, most_readings, possible_codes
from voicegate.core.attempt import Attempt
from voicegate.core.events import Code, Event, Verdict
from voicegate.core.greeting import NearVoice
from voicegate.core.rules import Rules, decade
from voicegate.core.stream import Core, Turn
from voicegate.voice.frontend import Roster
from voicegate.words.reading import Recogniser, Spans

CODES_PER_MINUTE = 12
"""Bounds the pairs of codes that someone with a recorded answer can try."""
NEARLY = 1.5
"""The decades by which a voice may fall short, and be asked for a second code."""
REST: Seconds = 5.0
"""After an accept, for a word of thanks."""
_LONGEST_GREETING: Seconds = 6.0


@dataclass(frozen=True)
class Idle:
    resting_until: Seconds = 0.0
    """Talk that begins before then is no greeting."""


@dataclass(frozen=True)
class FirstAnswer:
    """A right answer that was not enough by itself."""

    code: str
    carrier: Sequence[Block]
    share: float
    """The part of a try that it used, which covers the second answer too."""
    may_be_luck: bool
    """Whether the door's allowance did not cover it, so that it may be a recording whose code came up."""


@dataclass(frozen=True)
class Asking:
    answer: Answer
    claim: str | None
    deadline: Seconds
    charge: Charge
    """That of the attempt's first code."""
    first: FirstAnswer | None = None
    """Set if this is a second code."""


class Challenger(Core):
    def __init__(
        self,
        roster: Roster | None,
        rules: Rules,
        recogniser: Recogniser,
        draw_code: Callable[[], str],
        charge_code: Callable[[int, int], Charge],
        share_for: Callable[[str | None], float] = lambda _: 1.0,
        is_prompt: Callable[[Spans], bool] = lambda _: False,
        detector: VoiceDetector | None = None,
    ) -> None:
        """`charge_code` is called for each first code, with the number of possible codes and the most readings.

        `share_for` gives the part of the false accept rate that a lockout leaves for a claim, or for None.
        `is_prompt` tells whether the digits at those places in an answer were the gate's own.
        """
        super().__init__(roster, rules, detector)
        self._recogniser, self._draw_code, self._share_for = recogniser, draw_code, share_for
        self._charge_code, self._is_prompt = charge_code, is_prompt
        self.phase: Idle | Asking = Idle()
        self._near_voice = NearVoice()
        self._issued: deque[Seconds] = deque(maxlen=CODES_PER_MINUTE)

    def recall_codes(self, ages: Iterable[Seconds]) -> None:
        """Counts codes from before a restart, the oldest first, towards the limit on codes a minute."""
        self._issued.extend(self.now - age for age in ages)

    def request(self, claim: str | None) -> list[Event]:
        if isinstance(self.phase, Asking) and self.phase.claim == claim:
            return []
        if len(self._issued) == CODES_PER_MINUTE and (wait := self._issued[0] + 60 - self.now) > 0:
            return [Verdict("locked_out", claim=claim, retry_after=wait)]
        if refusal := self._nobody_to_match(claim):
            return [refusal]
        self._issued.append(self.now)
        code = self._draw_code()
        charge = self._charge_code(possible_codes(len(code)), most_readings(len(code)))
        return self._abandon() + self._ask(code, claim, charge)

    def prolong(self, seconds: Seconds) -> None:
        """The prompt takes no time from an answer."""
        if isinstance(self.phase, Asking):
            self.phase = replace(self.phase, deadline=self.phase.deadline + seconds)

    def finish(self) -> list[Event]:
        # The recogniser looks a little ahead, so an answer that ends with the input needs some silence after it.
        events = self.feed(np.zeros(SAMPLE_RATE * 7 // 10, np.float32)) if isinstance(self.phase, Asking) else []
        return events + super().finish()

    def expire(self) -> list[Event]:
        if not isinstance(self.phase, Asking):
            return []
        if self.phase.answer.is_astray:
            return self._wrong(self.phase)
        return self._close(Verdict("timeout", speech_seconds=self.phase.answer.speech_seconds))

    def _abandon(self) -> list[Event]:
        return self._close(Verdict("interrupted"))

    def _ask(self, code: str, claim: str | None, charge: Charge, first: FirstAnswer | None = None) -> list[Event]:
        reader = self._recogniser.begin(len(code))  # nothing said before the code can answer it
        answer = Answer(code, reader, self._is_prompt, first.code if first else "")
        self.phase = Asking(answer, claim, self.now + self.rules.answer_seconds, charge, first)
        return [*self._restart_listening(), Code(code, claim, second=bool(first))]

    def _take(self, block: Block) -> list[Event]:
        self._near_voice.push(block)
        asking = self.phase
        if not isinstance(asking, Asking):
            if self._turn is Turn.SPENT and not self.hears_itself and self._near_voice.has_begun:
                self._turn = Turn.HEEDED
            return []
        match asking.answer.push(block, self.hears_itself):
            case Standing.RIGHT:
                return self._check_voice(asking)
            case Standing.WRONG:
                return self._wrong(asking)
        return self.expire() if self.now >= asking.deadline else []

    def _hear(self, utterance: Utterance, ended: bool) -> list[Event]:
        """Only a greeting is heard as an utterance. An answer is read block by block, whatever its pauses."""
        resting = isinstance(self.phase, Asking) or self.now < self.phase.resting_until
        if resting or self.rules.require_claim or not self.rules.challenge_on_speech:
            self._turn = Turn.SPENT
        elif ended or self._near_voice.has_paused or utterance.seconds >= _LONGEST_GREETING:
            self._turn = Turn.SPENT
            return self.request(None)
        return []

    def _check_voice(self, asking: Asking) -> list[Event]:
        if refusal := self._nobody_to_match(asking.claim):
            return self._close(refusal)
        carrier = asking.answer.carrier()
        if not Utterance(carrier).speech_seconds:
            return self._close(Verdict("too_short", answered=True))
        return self._check_both(asking, asking.first, carrier) if asking.first else self._check_first(asking, carrier)

    def _check_first(self, asking: Asking, carrier: list[Block]) -> list[Event]:
        share = self._share_for(asking.claim)
        looks, verdict = self._score(carrier, asking.claim, share)
        verdict = replace(verdict, share=share)
        may_be_luck = len(asking.answer.tried) > asking.charge.readings
        if (verdict.accepted and not may_be_luck) or not self._is_within_reach(verdict):
            return [*looks, *self._close(replace(verdict, answered=True, voice_tried=True))]
        closed = self._close(replace(verdict, reason="second_code"))
        first = FirstAnswer(asking.answer.code, carrier, share, may_be_luck)
        return [*looks, *closed, *self._ask(self._draw_code(), asking.claim, asking.charge, first)]

    def _check_both(self, asking: Asking, first: FirstAnswer, carrier: list[Block]) -> list[Event]:
        # The rate covers several looks at a growing utterance. The first answer, and then both, are two such looks.
        looks, verdict = self._score([*first.carrier, *carrier], asking.claim, first.share)
        if verdict.accepted and first.may_be_luck:
            # Otherwise a recording that fitted the first code could carry a stranger who says the second.
            _, alone = self._score(carrier, verdict.best, first.share)
            if not self._is_within_reach(alone):
                verdict = replace(alone, reason="no_match", lesson=None)
        return [*looks, *self._close(verdict)]

    def _score(self, blocks: list[Block], claim: str | None, share: float) -> tuple[list[Event], Verdict]:
        assert self.roster
        *looks, verdict = Attempt(self.roster, self.rules, claim, -math.log10(share)).advance(Utterance(blocks), True)
        assert isinstance(verdict, Verdict)
        return looks, verdict

    def _is_within_reach(self, verdict: Verdict) -> bool:
        """Whether the score passes the threshold, or nearly does."""
        assert self.roster
        if verdict.score is None or verdict.threshold is None:
            return False
        return verdict.score >= verdict.threshold - NEARLY * decade(self.roster.frontend)

    def _wrong(self, asking: Asking) -> list[Event]:
        return self._close(Verdict("wrong_code", speech_seconds=asking.answer.speech_seconds, answered=True))

    def _close(self, verdict: Verdict) -> list[Event]:
        asking = self.phase
        if not isinstance(asking, Asking):
            return []
        self.phase = Idle(self.now + REST * verdict.accepted)
        self._spend_turn()
        if asking.first:  # whatever becomes of a second code, the first was no free guess
            verdict = replace(verdict, answered=True, voice_tried=True, prepaid_share=asking.first.share)
        return [replace(verdict, claim=asking.claim, charge=asking.charge)]
