"""This module aligns frames with a string of digits by the Viterbi algorithm, while the frames arrive."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.recognition.digits.own.codebook import DIGITS, STATES, DigitCodebooks, distortion
from voicegate.recognition.digits.own.features import Conditions

# These costs are in units of distortion. They were chosen for the share of codes that are read right in
# `own-digits/arabic`, in quiet and in a noisy hall.
_SKIP = 0.3
"""The cost of leaving out a state that lasts one frame on average. A longer state costs more."""
_OTHER_SOUND = 0.5
"""Between digits, a frame that is not a pause costs this much more than its nearest codeword."""
_RESTART = 2.0
"""The cost of each digit that is said before the string begins."""

_ENTRY, _FIRST, _GAP = 1, 2, 2 + STATES
"""A digit's rows in the trellis: a blocked one, its entry, its states, and the gap after it."""


class AlignedDigit(NamedTuple):
    """This is one word of an alignment."""

    digit: int
    start: int
    states: NDArray[np.intp]
    """The state of each of its frames."""
    margins: Vectors
    """How much more each of the digits that may stand here would cost."""

    @property
    def end(self) -> int:
        return self.start + len(self.states)


class Trellis:
    """A trellis holds the least cost of reaching each state at each frame, for one or more people's codebooks."""

    def __init__(self, codebooks: DigitCodebooks, conditions: Conditions, choices: NDArray[np.intp]) -> None:
        """`codebooks` are stacked. `choices` has a row for each place in the string, of the digits allowed there."""
        self._codewords, self._pause, self._choices = codebooks.codewords(conditions), conditions.pause(), choices
        self._skip = _SKIP / STATES * codebooks.frames[:, choices]
        self._restart = _RESTART if choices.shape[1] > 1 else np.inf
        self._columns = [np.full((_GAP + 1, *self._skip.shape), np.inf, np.float32)]
        self._before_string = np.zeros(len(self._skip), np.float32)

    @classmethod
    def for_any(cls, length: int, codebooks: DigitCodebooks, conditions: Conditions) -> Self:
        """Searches all strings of a length."""
        return cls(codebooks, conditions, np.tile(np.arange(DIGITS), (length, 1)))

    @classmethod
    def for_string(cls, digits: str, codebooks: DigitCodebooks, conditions: Conditions) -> Self:
        """Searches only the alignments of one string."""
        return cls(codebooks, conditions, np.array([[int(digit)] for digit in digits]))

    @property
    def frames(self) -> int:
        return len(self._columns) - 1

    def advance(self, frames: Vectors) -> Self:
        """Takes the features of the next frames."""
        in_digit = distortion(frames, self._codewords)
        in_gap = np.minimum(distortion(frames, self._pause)[:, None], in_digit.min(axis=(2, 3)) + _OTHER_SOUND)
        for digit_costs, gap_cost in zip(np.moveaxis(in_digit, 3, 1), in_gap, strict=True):
            last, column = self._columns[-1], np.full_like(self._columns[-1], np.inf)
            exits = last[-2:].min(axis=(0, 3))
            self._before_string = np.minimum(self._before_string, exits[:, 0] + self._restart)
            last[_ENTRY, :, 0], last[_ENTRY, :, 1:] = self._before_string[:, None], exits[:, :-1, None]
            np.minimum(np.minimum(last[2:], last[1:-1]), last[:-2] + self._skip, out=column[_FIRST:])
            column[_FIRST:_GAP] += digit_costs[:, :, self._choices]
            column[_GAP] += gap_cost[:, None, None]
            self._before_string += gap_cost
            self._columns.append(column)
        return self

    @property
    def costs(self) -> Vectors:
        """The least cost for each person (row) of having said one digit so far, two, and so on (columns)."""
        return np.asarray(self._columns[-1][-2:].min(axis=(0, 3)))

    def words(self, person: int = 0, count: int | None = None) -> list[AlignedDigit]:
        """Traces back the best alignment of so many digits, or of them all. It is empty if the frames are too few."""
        words, now = [], self.frames
        count = count or len(self._choices)
        for place in reversed(range(count if np.isfinite(self.costs[person, count - 1]) else 0)):
            ends = self._columns[now][-2:, person, place]
            exits = ends.min(axis=0)
            choice, rows = int(exits.argmin()), []
            row, skip = _GAP - 1 + int(ends[:, choice].argmin()), self._skip[person, place, choice]
            while row > _ENTRY:
                rows += [row] * (row < _GAP)
                now -= 1
                skipped, moved, stayed = self._columns[now][row - 2 : row + 1, person, place, choice].tolist()
                row -= min((stayed, 0), (moved, 1), (skipped + skip, 2))[1]
            states = np.array(rows[::-1]) - _FIRST
            words.append(AlignedDigit(int(self._choices[place, choice]), now, states, exits - exits[choice]))
        return words[::-1]
