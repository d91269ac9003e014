"""The decider: when to look at the evidence, and whether it suffices."""

import math

import numpy as np

from voicegate.audio.units import Decibels, Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.core.events import Event, Talk, Verdict
from voicegate.core.rules import Rules, decade
from voicegate.voice.frontend import Roster
from voicegate.voice.learning import NEAR_MISS_RATE, Lesson
from voicegate.wire.events import Reason

MOST_SPEECH: Seconds = 5.0
LONGEST: Seconds = 12.0
SHORT_SPEECH: Seconds = 1.2
NOISY: Decibels = 16.0

# In decades of score.
_FIRST_LOOK_RARELY_PASSES = 5.0  # a threshold of 100 members or more
_EARLY_LEAD = 1.0  # over the next member
FINAL_LEAD = 0.4
_CLEAR = 0.5  # over the threshold, for an accept to teach a voiceprint,
_CLEAR_LEAD = 2.0  # and over the next member
_REACH = 3.0  # how far a member's score may yet climb from one look to the next,
_REACH_PER_SECOND = 3.0  # and how much further for each second of speech between them


def is_capped(utterance: Utterance) -> bool:
    return utterance.speech_seconds >= MOST_SPEECH or utterance.seconds >= LONGEST


class Attempt:
    def __init__(self, roster: Roster, rules: Rules, claim: str | None = None, extra_decades: float = 0) -> None:
        self.roster, self.rules = roster, rules
        self._claim = claim
        self._decade = decade(roster.frontend)
        self._threshold = rules.threshold_at(roster, claimed=bool(claim)) + extra_decades * self._decade
        self._evidence = roster.begin()
        self._looks = list(roster.frontend.looks)
        if roster.frontend.costly and _FIRST_LOOK_RARELY_PASSES < self._threshold < math.inf:
            del self._looks[0]
        self._scores: Vectors = np.zeros(0, np.float32)
        self._scored_speech: Seconds = 0.0

    def advance(self, utterance: Utterance, final: bool) -> list[Event]:
        """Call after every block. A `Verdict` ends the attempt, and a final call always gives one."""
        speech = utterance.speech_seconds
        due = bool(self._looks) and speech >= self._looks[0]
        if not (due or final):
            return []
        self._looks = [look for look in self._looks if look > speech]
        events: list[Event] = []
        if speech > self._scored_speech and not self._is_hopeless(speech):
            self._scores, self._scored_speech = self._evidence.scores(utterance), speech
            if not np.isfinite(self._scores).all():
                return [Verdict("fault", speech_seconds=speech, claim=self._claim)]
            score = float(self._scores[self._candidate()])
            events.append(Talk("progress", speech, score, self._shown_threshold(), tuple(self._scores.tolist())))
        reason = self._judge(utterance, FINAL_LEAD if final else _EARLY_LEAD)
        if reason == "match" or final:
            best = self._candidate()
            name, score = self.roster.names[best], float(self._scores[best])
            lesson = self._lesson(reason == "match")
            events.append(Verdict(reason, name, score, self._shown_threshold(), speech, self._claim, lesson=lesson))
        return events

    def _lesson(self, accepted: bool) -> Lesson | None:
        """The owner's settings may loosen the door, but not what it learns from."""
        frontend, others = self.roster.frontend, len(self._scores) - 1
        if frontend.calibration is None or self._scored_speech < frontend.least_speech:
            return None
        second = float(np.partition(self._scores, -2)[-2]) if others else -math.inf
        bar = max(self._threshold, Rules().threshold_for(frontend, others + 1)) + _CLEAR
        is_clear = accepted and self._scores[self._candidate()] >= max(bar, second + _CLEAR_LEAD)
        near_miss = second >= math.log10(others / NEAR_MISS_RATE) if others else None
        return Lesson(near_miss, self._evidence.voice if is_clear else None)

    def _shown_threshold(self) -> float | None:
        return self._threshold if math.isfinite(self._threshold) else None

    def _candidate(self) -> int:
        return self.roster.names.index(self._claim) if self._claim else int(self._scores.argmax())

    def _is_hopeless(self, speech: Seconds) -> bool:
        if not (self.roster.frontend.costly and self._scored_speech):
            return False
        reach = self._decade * (_REACH + _REACH_PER_SECOND * (speech - self._scored_speech))
        return bool(self._scores[self._candidate()] + reach < self._threshold < math.inf)

    def _judge(self, utterance: Utterance, lead: float) -> Reason:
        best = self._candidate()
        score = self._scores[best]
        if score >= self._threshold and utterance.speech_seconds >= self.roster.frontend.least_speech:
            rival = np.delete(self._scores, best).max(initial=-np.inf)
            # A claim settles a near tie, but does not let one member in under another's name.
            needed = -FINAL_LEAD if self._claim else lead
            return "match" if score - rival >= needed * self._decade else "ambiguous"
        if utterance.snr < NOISY:
            return "too_noisy"
        return "too_short" if utterance.speech_seconds < SHORT_SPEECH else "no_match"
