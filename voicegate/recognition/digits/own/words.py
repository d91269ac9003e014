"""This module finds the words in a row of digits by their level alone, as a start for `training`."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicegate.audio.units import Decibels, Vectors

# These were chosen on rows that were joined from `own-digits/arabic`, with long and short pauses and in a hall.
_SPEECH_BANDS = slice(4, 40)
_ABOVE_NOISE: Decibels = 7
_BELOW_WORD: Decibels = 28
_BELOW_ROW: Decibels = 38
"""A frame belongs to a word if it is above the noise, and not too far below the nearest word or the loudest."""
_WORD_REACH = 15
_RAISES: tuple[Decibels, ...] = (0, 5, 10, 15)
"""An echo fills the pauses, so the limit is also tried this much higher."""
_RAISE_COST, _LENGTH_COST, _LEFT_OUT_COST = 0.5, 8.0, 0.075
"""These costs are for each decibel of a raise, for an odd length, and for each decibel of a frame that is in no word.
Their unit is one frame of silence inside a word."""


def find_words(powers: Vectors, count: int) -> tuple[list[tuple[int, int]], float]:
    """Returns the first and last frames of so many words, and the cost of that choice.

    The cost is low if the row plainly has that many. The list is empty if it has too few pauses.
    """
    levels = 10 * np.log10(powers[:, _SPEECH_BANDS].sum(axis=1))
    nearby = sliding_window_view(np.pad(levels, _WORD_REACH, "edge"), 2 * _WORD_REACH + 1).max(axis=1)
    noise, top = np.quantile(levels, [0.1, 0.95])
    excess = levels - np.maximum(nearby - _BELOW_WORD, max(noise + _ABOVE_NOISE, top - _BELOW_ROW))
    return min((_group_bursts(excess, raised, count) for raised in _RAISES), key=lambda found: found[1])


def _group_bursts(excess: Vectors, raised: Decibels, count: int) -> tuple[list[tuple[int, int]], float]:
    """Joins runs of loud frames into words by dynamic programming. A run may also be left out, as a breath is."""
    starts, ends = np.flatnonzero(np.diff(excess > raised, prepend=False, append=False)).reshape(-1, 2).T
    if len(starts) < count:
        return [], np.inf
    silence = np.cumulative_sum(((raised + 3 - excess) / 10).clip(0, 1), include_initial=True)
    sound = np.cumulative_sum(excess.clip(0), include_initial=True)
    usual, lengths = max(1.15 * (ends - starts).sum() / count, 8), ends - starts[:, None]
    word = silence[ends] - silence[starts, None] + _LENGTH_COST * np.log(lengths.clip(1) / usual) ** 2
    word[lengths <= 0] = np.inf
    passed = _LEFT_OUT_COST * np.cumulative_sum(sound[ends] - sound[starts], include_initial=True)
    leave_out = np.where(np.tri(len(passed), k=-1), np.inf, passed - passed[:, None])

    best, steps = passed, []  # the least cost of dealing with the first 0, 1, 2 ... runs
    for _ in range(count):
        with_word = best[:-1, None] + word
        with_rest = with_word.min(axis=0)[:, None] + leave_out[1:]
        steps.append((with_word.argmin(axis=0), with_rest.argmin(axis=0)))
        best = with_rest.min(axis=0)
    words, done = [], len(starts)
    for first_run, last_run in reversed(steps):
        last = last_run[done]
        done = first_run[last]
        words.append((int(starts[done]), int(ends[last])))
    return words[::-1], float(best[-1] + _RAISE_COST * raised)
