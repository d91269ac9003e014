"""The evidence about who is speaking in one attempt: when to look at it, and whether it suffices.

A new piece of evidence belongs here. Measure it in `recognition/`, and weigh it in `_GroupEvidence.scores`.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from voicegate.audio.units import Decibels, Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.decision.answer import Answer
from voicegate.decision.events import CoreEvent, Observation, SpeechProgress, Verdict
from voicegate.decision.rules import Rules, judge_scores, visit_scores
from voicegate.protocol.events import Reason
from voicegate.recognition.digits.own.gain import LEAST_GAIN, SaidDigits
from voicegate.recognition.playback.check import LowEnd
from voicegate.recognition.voice.calibration import fused_scores
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.learning import NEAR_MISS_RATE
from voicegate.recognition.voice.roster import Look, ModelGroup, Roster

# These limits were set by hand, with the benchmark sets in view.
MOST_SPEECH: Seconds = 5.0
LONGEST: Seconds = 12.0
"""An attempt ends after this much speech, or this much time."""
SHORT_SPEECH: Seconds = 1.2
NOISY: Decibels = 16.0
"""These two only choose the reason that is given for a reject."""
REACH = 2.5
"""Speech that falls short by at most this much is kept, and scored together with what the same voice says next."""

_MEMBERS_ALIGNED = 2
"""The gain of an answer is measured for this many of the best-scoring members, and for the one whose digits read it."""
_VOICE_ALONE_MARGIN = 1.0
"""A member whose own digits only just fit still passes if their voice alone scores this much above the threshold.

With a smaller margin, more strangers who say the same words get in."""
_FIRST_LOOK_RARELY_PASSES = 5.0
"""The threshold of a door of 100, from which a costly model leaves out its first look."""
_MOST_RISE, _MOST_RISE_PER_DOUBLING = 2.5, 2.1
"""How far a member's score may climb from one look to the next, and how much further each time that the speech doubles.

A look that could not reach the threshold so is left out. In the benchmark sets that loses 3 accepts in 1,000."""
_LEAST_GROWTH = 1.15
"""A pause brings a further look only if the speech has grown by this factor since the last."""
_CLEARLY_LIVE = -2.0
"""The log odds of playback under which a look before the last may accept. Each look is a chance for a played voice."""
_CLEAR_MARGIN, _CLEAR_LEAD = 0.5, 2.0
"""How far an accept must pass the threshold, and lead the next member, for the door to learn from it."""


def is_capped(utterance: Utterance) -> bool:
    """Whether an utterance holds all that one attempt may use."""
    return utterance.speech_seconds >= MOST_SPEECH or utterance.seconds >= LONGEST


def is_within_reach(verdict: Verdict) -> bool:
    """Whether the score passes the threshold, or nearly does. A played voice counts for nothing, however it scores."""
    if verdict.reason == "playback":
        return False
    return verdict.score is not None and verdict.threshold is not None and verdict.score >= verdict.threshold - REACH


@dataclass(frozen=True, eq=False)
class DigitGains:
    """How much the digits of a right answer sound like those that some members enrolled."""

    by_name: Mapping[str, float] = field(default_factory=dict)
    are_required: bool = False
    """True if only a member's codebooks read the code. Their own digits must then fit, or else a recording of their
    other speech could lend its voice to a stranger's digits."""

    @classmethod
    def of(cls, said: SaidDigits, reader: str | None, roster: Roster, likely: list[str]) -> "DigitGains":
        """`reader` is the member whose codebooks read the code, if any. `likely` has the others to try, best first."""
        codebooks = roster.digits.by_name
        names = {reader, *[name for name in likely if name in codebooks][:_MEMBERS_ALIGNED]}
        gains = {name: max(map(said.gain, codebooks[name])) for name in codebooks if name in names}
        return cls({name: gain for name, gain in gains.items() if gain >= LEAST_GAIN}, reader is not None)

    def pooled_with(self, other: "DigitGains") -> "DigitGains":
        means = {name: (gain + other.by_name[name]) / 2 for name, gain in self.by_name.items() if name in other.by_name}
        return DigitGains(means, self.are_required or other.are_required)

    def fuse(self, group: ModelGroup, look: Look, voice_scores: Callable[[ModelGroup], Vectors]) -> Vectors:
        """Joins these gains with the scores that a function gives for a group's voices.

        A gain is joined with the member's score at a door of one. The other members are no cohort for it, since they
        may speak other languages than the strangers do.
        """
        scores = voice_scores(group).copy()
        if self.are_required:
            scores -= np.array([_VOICE_ALONE_MARGIN if name in self.by_name else np.inf for name in group.names])
        for name in self.by_name.keys() & group.names:
            alone, at = group.only([name]), group.names.index(name)
            gain = np.array([self.by_name[name]], np.float32)
            measures = alone.digit_measures(look.comparison, voice_scores(alone), gain)
            scores[at] = max(scores[at], fused_scores(group.model.digit_fusion, measures).item())
        return scores


@dataclass(frozen=True, eq=False)
class EarlierSpeech:
    """What is kept of speech that was not enough by itself. It holds no audio, and lapses if the members change."""

    looks: Mapping[ModelGroup, Look]
    gains: DigitGains


class _GroupEvidence:
    """One model's scores for its members. Each model looks on its own schedule, for which it was calibrated."""

    def __init__(self, group: ModelGroup, threshold: float, claim: str | None, earlier: EarlierSpeech | None) -> None:
        self.group, self._threshold, self._claim, self._earlier = group, threshold, claim, earlier
        self._look_at = group.begin()
        skips_first = group.model.is_costly and _FIRST_LOOK_RARELY_PASSES < threshold < math.inf
        self._due = list(group.model.looks)[skips_first:]
        self.look: Look | None = None
        self.scored_speech: Seconds = 0.0

    @property
    def has_enough_speech(self) -> bool:
        return self.scored_speech >= self.group.model.least_speech

    @property
    def voice_scores(self) -> Vectors:
        return self.look.scores if self.look else np.full(len(self.group.names), -np.inf, np.float32)

    def scores(self, gains: DigitGains, members: int) -> Vectors:
        """Each member's score: of this speech alone, or together with the earlier speech if that is higher."""
        group, look, earlier = self.group, self.look, self._earlier
        if look is None:
            return self.voice_scores
        alone = gains.fuse(group, look, lambda it: look.scores if it is group else it.scores(look.comparison)[0])
        if not (earlier and group in earlier.looks):
            return alone
        before = earlier.looks[group]
        pool = functools.cache(lambda it: it.pool(before, look))
        together = gains.pooled_with(earlier.gains).fuse(group, look, lambda it: pool(it).scores)
        same_voice = gains.fuse(group, look, lambda it: pool(it).same_voice)
        return np.maximum(alone, visit_scores(together, same_voice, members))

    def is_due(self, speech: Seconds) -> bool:
        return bool(self._due) and speech >= self._due[0]

    def is_worth_a_look(self, speech: Seconds) -> bool:
        """Whether to look at a pause. A costly model's looks are so far apart that the speaker may end between two."""
        has_grown = 0 < self.scored_speech * _LEAST_GROWTH <= speech
        return self.group.model.is_costly and has_grown and not self._falls_short_by(REACH)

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
        return self._falls_short_by(_MOST_RISE + _MOST_RISE_PER_DOUBLING * math.log2(speech / self.scored_speech))

    def _falls_short_by(self, margin: float) -> bool:
        """Whether the last look's best score was more than `margin` below the threshold.

        It is false under an infinite threshold, which is how `evaluate` and the fits ask for every look.
        """
        names, scores = self.group.names, self.voice_scores
        best = scores[names.index(self._claim)] if self._claim in names else scores.max()
        return bool(best + margin < self._threshold < math.inf)


class Evidence:
    """Scores a growing utterance against a roster, and gives a verdict at the first look that suffices."""

    def __init__(
        self,
        roster: Roster,
        rules: Rules,
        claim: str | None = None,
        stricter_by: float = 0,
        earlier: EarlierSpeech | None = None,
    ) -> None:
        self.roster, self.rules, self._claim, self._names = roster, rules, claim, roster.names
        self._members = 1 if claim else len(self._names)
        self._threshold = rules.threshold_for(self._members, roster.caution) + stricter_by
        self._parts = [_GroupEvidence(group, self._threshold, claim, earlier) for group in roster.groups]
        self._gains = DigitGains()
        self._suspect: Verdict | None = None
        """An early accept that was held back, because it may have been played."""

    @property
    def could_have_accepted(self) -> bool:
        """Whether some look so far had enough speech for an accept."""
        return any(part.has_enough_speech for part in self._parts)

    def kept(self) -> EarlierSpeech:
        """What the next attempt of the same visit may build on."""
        looks = {part.group: part.look for part in self._parts if part.look and part.has_enough_speech}
        return EarlierSpeech(looks, self._gains)

    def advance(
        self, utterance: Utterance, is_final: bool, answer: Answer | None = None, *, at_pause: bool = False
    ) -> list[CoreEvent]:
        """Call it after every block. A `Verdict` ends the attempt, and a final call always gives one.

        If the utterance carried a code, give its `answer`, so that the members' own digits count too. Set
        `at_pause` once whenever the near voice pauses.
        """
        speech = utterance.speech_seconds
        due = [it for it in self._parts if is_final or it.is_due(speech) or (at_pause and it.is_worth_a_look(speech))]
        if not due:
            return []
        updated = [part for part in due if part.update(utterance)]
        if not all(np.isfinite(part.voice_scores).all() for part in updated):
            return [Verdict("fault", speech_seconds=speech, claim=self._claim)]
        voices = np.concatenate([part.voice_scores for part in self._parts])
        if answer and (self.roster.digits.by_name or answer.reading.member):
            likely = sorted((self._names[at] for at in np.argsort(-voices)), key=lambda name: name != self._claim)
            self._gains = DigitGains.of(answer.said_digits(), answer.reading.member, self.roster, likely)
        scores = np.concatenate([part.scores(self._gains, self._members) for part in self._parts])
        verdict = self._verdict(scores, voices, utterance, is_final)
        if self.rules.check_playback and (verdict.accepted or (is_final and self._suspect)):
            verdict = self._after_playback_check(verdict, utterance, is_final)
        progress = SpeechProgress("progress", speech, verdict.score, verdict.threshold, tuple(scores.tolist()))
        events: list[CoreEvent] = [progress] if updated and verdict.score is not None else []
        return [*events, verdict] if verdict.accepted or is_final else events

    def _after_playback_check(self, verdict: Verdict, utterance: Utterance, is_final: bool) -> Verdict:
        """An early accept must be clearly live, or it waits for more speech. Only the last look calls speech played."""
        match = verdict if verdict.accepted else self._suspect
        assert match and match.best
        part = next(part for part in self._parts if match.best in part.group.names)
        low_end, member = LowEnd.of(utterance), part.group.reference(match.best, part.look)
        log_odds = low_end.playback_log_odds(member, self.roster.microphone)
        if not log_odds < (0 if is_final else _CLEARLY_LIVE):
            self._suspect = match
            seconds = utterance.speech_seconds
            return replace(match, reason="playback", speech_seconds=seconds, playback_checked=True, observation=None)
        if not (verdict.accepted and verdict.observation):
            return verdict
        observation = replace(verdict.observation, band_levels=low_end.spectrum.levels)
        is_checked = low_end.can_be_checked(member, self.roster.microphone)
        return replace(verdict, playback_checked=is_checked, observation=observation)

    def _verdict(self, scores: Vectors, voices: Vectors, utterance: Utterance, is_final: bool) -> Verdict:
        claimed = self._names.index(self._claim) if self._claim else None
        judgement = judge_scores(scores[None], self._threshold, is_final=is_final, claimed=claimed)
        name, score = self._names[judgement.candidate[0]], float(scores[judgement.candidate[0]])
        part = next(part for part in self._parts if name in part.group.names)
        reason: Reason
        if judgement.passes[0] and part.has_enough_speech:
            reason = "match" if judgement.leads[0] else "ambiguous"
        elif utterance.snr < NOISY:
            reason = "too_noisy"
        else:
            reason = "too_short" if utterance.speech_seconds < SHORT_SPEECH else "no_match"
        verdict = Verdict(reason, name, _finite(score), _finite(self._threshold), utterance.speech_seconds, self._claim)
        if np.isfinite(voices).any():
            nearest = (scores if np.isfinite(scores).any() else voices).argmax()
            verdict = replace(verdict, nearest=self._names[nearest], snr=utterance.snr)
        if not (part.look and part.has_enough_speech):
            return verdict
        embedding = unit(part.look.measurements["vector"][0]) if part.group.model.learns else None
        return replace(verdict, observation=self._observation(voices, verdict, embedding, utterance))

    def _observation(
        self, scores: Vectors, verdict: Verdict, embedding: Vectors | None, utterance: Utterance
    ) -> Observation:
        """Learning needs at least the default threshold, even if the owner has set a lower one."""
        others = len(scores) - 1
        second = float(np.partition(scores, -2)[-2]) if others else -math.inf
        near_both: frozenset[str] | None = frozenset() if others else None
        if others and second >= math.log10(others / NEAR_MISS_RATE):
            near_both = frozenset(self._names[index] for index in scores.argsort()[-2:])
        clear = max(max(self._threshold, Rules().threshold_for(len(scores))) + _CLEAR_MARGIN, second + _CLEAR_LEAD)
        if verdict.accepted and verdict.score is not None and verdict.score >= clear:
            return Observation(near_both, embedding, utterance)
        return Observation(near_both)


def _finite(value: float) -> float | None:
    """Events carry no infinity, which stands for a member not yet scored or a threshold that nobody passes."""
    return value if math.isfinite(value) else None
