"""This module trains a member's digit codebooks from rows of digits, and checks that the rows agree."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.errors import EnrolmentCode
from voicegate.recognition.digits.own.codebook import DIGITS, STATES, DigitCodebooks
from voicegate.recognition.digits.own.gain import SaidDigits, gains_of
from voicegate.recognition.digits.own.search import AlignedDigit, Trellis
from voicegate.recognition.digits.own.words import find_words

_ROUNDS = 2
# These limits were chosen on rows of `own-digits/arabic`, so that nearly all of a speaker's own rows pass.
_LEAST_RIGHT = 0.6
_LEAST_WORD_GAINS = (-0.15, -0.08)
"""For a word that is nearest to its own digit, and for one that is not."""


class Row:
    """A row is a recording of digits, with its current alignment. It has no words if it has too few pauses."""

    def __init__(self, said: SaidDigits) -> None:
        self.said = said
        spans, self.cost = find_words(said.powers, len(said.digits))
        # A word is widened by a frame, since its soft edges lie below the limit by which it was found.
        spans = [(max(start - 1, 0), min(end + 1, len(said.powers))) for start, end in spans]
        self.words = [
            AlignedDigit(int(digit), start, np.arange(end - start) * STATES // (end - start), np.zeros(1, np.float32))
            for digit, (start, end) in zip(said.digits, spans, strict=False)
        ]

    def state_means(self, word: AlignedDigit) -> Vectors:
        """The mean log powers of each state of one take. A state that it skipped lies between its neighbours."""
        powers = self.said.powers[word.start : word.end]
        # Half of the take's own level is taken out: some of it belongs to the digit, and some to the moment.
        logs = np.log(powers / np.sqrt(self.said.conditions.level * np.quantile(powers.mean(axis=1), 0.9)) + 1e-6)
        seen, firsts, counts = np.unique(word.states, return_index=True, return_counts=True)
        means = np.add.reduceat(logs, firsts) / counts[:, None]
        return np.array([np.interp(np.arange(STATES), seen, band) for band in means.T], np.float32).T


def codebooks_of(rows: Sequence[Row]) -> DigitCodebooks:
    """Averages the takes of each digit, as they are aligned now. The rows must hold every digit."""
    takes = [[(row, word) for row in rows for word in row.words if word.digit == digit] for digit in range(DIGITS)]
    states = [np.mean([row.state_means(word) for row, word in each], axis=0) for each in takes]
    frames = [np.mean([len(word.states) for _, word in each]) for each in takes]
    return DigitCodebooks(np.array(states, np.float32), np.array(frames, np.float32))


def train(rows: Sequence[Row]) -> DigitCodebooks:
    """Aligns each row with the other rows' codebooks, the least clear first, and then with those of all rows."""
    for turn in range(_ROUNDS):
        for row in sorted(rows, key=lambda row: -row.cost):
            row.words = row.said.aligned(codebooks_of([each for each in rows if turn or each is not row])) or row.words
    return codebooks_of(rows)


class Agreement(NamedTuple):
    """This is how well each word of a row fits codebooks that were trained without it."""

    words: list[AlignedDigit]
    is_right: NDArray[np.bool_]
    """Whether the word is nearest to the digit that it should be."""
    gains: Vectors

    @classmethod
    def of(cls, said: SaidDigits, codebooks: DigitCodebooks) -> Self:
        if not (words := said.aligned(codebooks)):
            return cls([], np.zeros(1, bool), np.full(1, -np.inf, np.float32))
        stacked = DigitCodebooks.stacked([codebooks])
        trellises = (
            Trellis.for_any(1, stacked, said.conditions).advance(said.frames[it.start : it.end]) for it in words
        )
        is_right = [trellis.words()[0].digit == word.digit for trellis, word in zip(trellises, words, strict=True)]
        return cls(words, np.array(is_right), gains_of(codebooks, said.powers, said.conditions, words).by_word)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls([], np.concatenate([it.is_right for it in parts]), np.concatenate([it.gains for it in parts]))

    def fault(self, least_gain: float, most_doubtful: float = 1.0) -> EnrolmentCode | None:
        """Says what is wrong with the row, if anything."""
        if self.is_right.mean() < _LEAST_RIGHT:
            return "wrong_digits"
        if self.gains.mean() < least_gain or self.is_doubtful.mean() > most_doubtful:
            return "other_voice"
        return None

    @property
    def is_doubtful(self) -> NDArray[np.bool_]:
        """Whether each word may be a slip of the tongue, or someone else's."""
        return self.gains < np.where(self.is_right, *_LEAST_WORD_GAINS)
