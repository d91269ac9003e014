"""The evidence about who is speaking in one attempt: when to look at it, and whether it suffices.

A new piece of evidence belongs here. Measure it in `recognition/`, and weigh it in `Evidence._verdict`.
"""

import math
from dataclasses import replace

import numpy as np

from voicegate.audio.units import Decibels, Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.decision.events import CoreEvent, Observation, SpeechProgress, Verdict
from voicegate.decision.rules import Rules, judge_scores
from voicegate.protocol.events import Reason
from voicegate.recognition.voice.learning import NEAR_MISS_RATE
from voicegate.recognition.voice.roster import Look, ModelGroup, Roster

# These limits were set by hand, with the benchmark sets in view.
MOST_SPEECH: Seconds = 5.0
LONGEST: Seconds = 12.0
"""An attempt ends after this much speech, or this much time."""
SHORT_SPEECH: Seconds = 1.2
NOISY: Decibels = 16.0
"""These two only choose the reason that is given for a reject."""

_FIRST_LOOK_RARELY_PASSES = 5.0
"""The threshold of a door of 100, from which a costly model leaves out its first look."""
_MOST_RISE, _MOST_RISE_PER_SECOND = 3.0, 3.0
"""How far a member's score may climb from one look to the next, and how much further for each second between them."""
_CLEAR_MARGIN, _CLEAR_LEAD = 0.5, 2.0
"""How far an accept must pass the threshold, and lead the next member, for the door to learn from it."""


def is_capped(utterance: Utterance) -> bool:
    """Whether an utterance holds all that one attempt may use."""
    return utterance.speech_seconds >= MOST_SPEECH or utterance.seconds >= LONGEST


class _GroupEvidence:
    """One model's scores for its members. Each model looks on its own schedule, for which it was calibrated."""

    def __init__(self, group: ModelGroup, threshold: float, claim: str | None) -> None:
        self.group, self._threshold, self._claim = group, threshold, claim
        self._look_at = group.begin()
        skips_first = group.model.is_costly and _FIRST_LOOK_RARELY_PASSES < threshold < math.inf
        self._due = list(group.model.looks)[skips_first:]
        self.look = Look(np.full(len(group.names), -np.inf, np.float32), None)
        self.scored_speech: Seconds = 0.0

    def is_due(self, speech: Seconds) -> bool:
        return bool(self._due) and speech >= self._due[0]

    def update(self, utterance: Utterance) -> bool:
        """Returns whether it scored the utterance afresh."""
        speech = utterance.speech_seconds
        self._due = [due for due in self._due if due > speech]
        if speech <= self.scored_speech or self._is_hopeless(speech):
            return False
        self.look, self.scored_speech = self._look_at(utterance), speech
        return True

    def _is_hopeless(self, speech: Seconds) -> bool:
        if not (self.group.model.is_costly and self.scored_speech):
            return False
        names, scores = self.group.names, self.look.scores
        best = scores[names.index(self._claim)] if self._claim in names else scores.max()
        return bool(
            best + _MOST_RISE + _MOST_RISE_PER_SECOND * (speech - self.scored_speech) < self._threshold < math.inf
        )


class Evidence:
    """Scores a growing utterance against a roster, and gives a verdict at the first look that suffices."""

    def __init__(self, roster: Roster, rules: Rules, claim: str | None = None, stricter_by: float = 0) -> None:
        self.roster, self.rules, self._claim, self._names = roster, rules, claim, roster.names
        self._threshold = rules.threshold_for(1 if claim else len(self._names), roster.caution) + stricter_by
        self._parts = [_GroupEvidence(group, self._threshold, claim) for group in roster.groups]

    @property
    def could_have_accepted(self) -> bool:
        """Whether some look so far had enough speech for an accept."""
        return any(part.scored_speech >= part.group.model.least_speech for part in self._parts)

    def advance(self, utterance: Utterance, is_final: bool) -> list[CoreEvent]:
        """Call it after every block. A `Verdict` ends the attempt, and a final call always gives one."""
        speech = utterance.speech_seconds
        due = [part for part in self._parts if is_final or part.is_due(speech)]
        if not due:
            return []
        updated = [part for part in due if part.update(utterance)]
        if not all(np.isfinite(part.look.scores).all() for part in updated):
            return [Verdict("fault", speech_seconds=speech, claim=self._claim)]
        scores = np.concatenate([part.look.scores for part in self._parts])
        verdict = self._verdict(scores, utterance, is_final)
        progress = SpeechProgress("progress", speech, verdict.score, verdict.threshold, tuple(scores.tolist()))
        events: list[CoreEvent] = [progress] if updated and verdict.score is not None else []
        return [*events, verdict] if verdict.accepted or is_final else events

    def _verdict(self, scores: Vectors, utterance: Utterance, is_final: bool) -> Verdict:
        claimed = self._names.index(self._claim) if self._claim else None
        judgement = judge_scores(scores[None], self._threshold, is_final=is_final, claimed=claimed)
        name, score = self._names[judgement.candidate[0]], float(scores[judgement.candidate[0]])
        part = next(part for part in self._parts if name in part.group.names)
        has_enough_speech = part.scored_speech >= part.group.model.least_speech
        reason: Reason
        if judgement.passes[0] and has_enough_speech:
            reason = "match" if judgement.leads[0] else "ambiguous"
        elif utterance.snr < NOISY:
            reason = "too_noisy"
        else:
            reason = "too_short" if utterance.speech_seconds < SHORT_SPEECH else "no_match"
        verdict = Verdict(reason, name, _finite(score), _finite(self._threshold), utterance.speech_seconds, self._claim)
        if np.isfinite(scores).any():
            verdict = replace(verdict, nearest=self._names[scores.argmax()], snr=utterance.snr)
        if not has_enough_speech:
            return verdict
        return replace(verdict, observation=self._observation(scores, verdict, part.look, utterance))

    def _observation(self, scores: Vectors, verdict: Verdict, look: Look, utterance: Utterance) -> Observation:
        """Learning needs at least the default threshold, even if the owner has set a lower one."""
        others = len(scores) - 1
        second = float(np.partition(scores, -2)[-2]) if others else -math.inf
        near_both: frozenset[str] | None = frozenset() if others else None
        if others and second >= math.log10(others / NEAR_MISS_RATE):
            near_both = frozenset(self._names[index] for index in scores.argsort()[-2:])
        clear = max(max(self._threshold, Rules().threshold_for(len(scores))) + _CLEAR_MARGIN, second + _CLEAR_LEAD)
        if verdict.accepted and verdict.score is not None and verdict.score >= clear:
            return Observation(near_both, look.embedding, utterance)
        return Observation(near_both)


def _finite(value: float) -> float | None:
    """Events carry no infinity, which stands for a member not yet scored or a threshold that nobody passes."""
    return value if math.isfinite(value) else None
