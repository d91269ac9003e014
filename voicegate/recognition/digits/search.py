"""Finds the likeliest strings of digits in the network's frames, by beam search. It is never told the code."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from voicegate.audio.units import Decibels
from voicegate.recognition.digits.states import OTHER_SPEECH, PARTS_PER_WORD, QUIET, WORDS, first_state

# Scores are sums of the frames' log probabilities.
BEAM_WIDTH = 64
BEAM_DEPTH = 45.0
WORD_COST = 6.0
OTHER_WEIGHT = 0.05
QUIET_WEIGHT = 0.3
"""Both were far commoner in training than any part of a digit."""
_UNLIKELY_START = -7.0
_GAP = QUIET


class Word(NamedTuple):
    digit: str
    start: int
    end: int
    """In frames."""
    level: Decibels


class Path(NamedTuple):
    score: float
    words: tuple[Word, ...]
    """The last few that are complete."""
    digits: str
    state: int
    start: int
    """Of the word that is under way."""


class Search:
    def __init__(self, memory: int) -> None:
        """Paths that agree on their last `memory` digits are merged."""
        self._memory = memory
        self.paths = [Path(0.0, (), "", _GAP, 0)]
        """The best comes first."""
        self._levels: list[Decibels] = []

    @property
    def frames(self) -> int:
        return len(self._levels)

    def step(self, scores: list[float], level: Decibels) -> None:
        scores = [
            math.log(QUIET_WEIGHT * math.exp(scores[QUIET]) + OTHER_WEIGHT * math.exp(scores[OTHER_SPEECH]) + 1e-9),
            *scores[1:],
        ]
        starts = [state for state in map(first_state, range(len(WORDS))) if scores[state] > _UNLIKELY_START]
        best: dict[tuple[str, int], Path] = {}
        for path in self.paths:
            for score, words, digits, state, start in self._moves(path, starts):
                score += scores[state]
                if (rival := best.get((digits, state))) is None or rival.score < score:
                    best[digits, state] = Path(score, words, digits, state, start)
        paths = heapq.nlargest(BEAM_WIDTH, best.values(), key=lambda path: path.score)
        self.paths = [path for path in paths if path.score > paths[0].score - BEAM_DEPTH]
        self._levels.append(level)

    def _moves(self, path: Path, starts: list[int]) -> Iterator[tuple[float, tuple[Word, ...], str, int, int]]:
        yield path
        score, words, digits, state, start = path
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
            yield score - WORD_COST, words, digits, state, self.frames
