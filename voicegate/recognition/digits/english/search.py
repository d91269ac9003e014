"""This module finds the likeliest strings of digits in the network's output, by beam search."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from voicegate.audio.units import Decibels
from voicegate.recognition.digits.english.states import OTHER_SPEECH, PARTS_PER_WORD, QUIET, WORDS, first_state

# Scores are sums of the frames' log probabilities. These values were chosen on the strings that `benchmarks.words`
# measures, so its figures may flatter them.
MOST_HYPOTHESES = 64
BEAM = 45.0
"""A hypothesis is pruned when it scores this much below the best."""
WORD_INSERTION_PENALTY = 6.0
"""Each word costs this much, so that a brief sound is not taken for a digit."""
OTHER_WEIGHT = 0.05
QUIET_WEIGHT = 0.3
"""Other speech and quiet are weighted down, since both were far commoner in training than any part of a digit."""
_UNLIKELY_START = -7.0
"""No word is begun at a frame that gives its first state a lower log probability than this."""
_GAP = QUIET
"""The search treats quiet and other speech as one state between words."""


class Word(NamedTuple):
    """A word is one recognised digit. Its start and end are counted in frames."""

    digit: str
    start: int
    end: int
    level: Decibels
    """The level of its second loudest frame, since a click may fall on one."""


class Hypothesis(NamedTuple):
    """A hypothesis is one path through the states, up to the current frame."""

    score: float
    words: tuple[Word, ...]
    """The last few words that are complete."""
    digits: str
    state: int
    start: int
    """The frame at which the word that is under way began."""


class BeamSearch:
    """A beam search keeps the best hypotheses for one answer. It is never told the code."""

    def __init__(self, memory: int) -> None:
        """Hypotheses that are in the same state, and agree on their last `memory` digits, are merged."""
        self._memory = memory
        self.hypotheses = [Hypothesis(0.0, (), "", _GAP, 0)]
        """The best comes first."""
        self._levels: list[Decibels] = []

    @property
    def frames(self) -> int:
        return len(self._levels)

    def step(self, scores: list[float], level: Decibels) -> None:
        """Advances by one frame, given its log probability of each state and its level."""
        scores = [
            math.log(QUIET_WEIGHT * math.exp(scores[QUIET]) + OTHER_WEIGHT * math.exp(scores[OTHER_SPEECH]) + 1e-9),
            *scores[1:],
        ]
        starts = [state for state in map(first_state, range(len(WORDS))) if scores[state] > _UNLIKELY_START]
        best: dict[tuple[str, int], Hypothesis] = {}
        for hypothesis in self.hypotheses:
            for score, words, digits, state, start in self._transitions(hypothesis, starts):
                score += scores[state]
                if (other := best.get((digits, state))) is None or other.score < score:
                    best[digits, state] = Hypothesis(score, words, digits, state, start)
        hypotheses = heapq.nlargest(MOST_HYPOTHESES, best.values(), key=lambda hypothesis: hypothesis.score)
        self.hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.score > hypotheses[0].score - BEAM]
        self._levels.append(level)

    def _transitions(
        self, hypothesis: Hypothesis, starts: list[int]
    ) -> Iterator[tuple[float, tuple[Word, ...], str, int, int]]:
        """Yields the fields of each hypothesis that can follow: it stays, moves on in its word, or ends the word."""
        yield hypothesis
        score, words, digits, state, start = hypothesis
        if state != _GAP:
            word, part = divmod(state - first_state(0), PARTS_PER_WORD)
            if part < PARTS_PER_WORD - 1:
                yield score, words, digits, state + 1, start
                return
            levels = sorted(self._levels[start:])
            words = (*words[-2 * self._memory :], Word(WORDS[word], start, self.frames, levels[-2]))
            digits = (digits + WORDS[word])[-self._memory :]
            yield score, words, digits, _GAP, 0
        for state in starts:
            yield score - WORD_INSERTION_PENALTY, words, digits, state, self.frames
