"""Finds the frames that carry each digit of a code, leaving out whatever else was said."""

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.words.states import OTHER_SPEECH, PARTS_PER_DIGIT, QUIET, by_digit, states_of

Mask = NDArray[np.bool_]

# Lengths are in frames of 24 ms.
SHORTEST_DIGIT = 2
LONGEST_DIGIT = 50
LONGEST_STRAY_DIGIT = 8
MARGIN = 2

LEAST_PEAK = 0.1
"""A digit must be this likely somewhere, or a missing one could borrow its neighbours' frames."""
PROBABILITY_FLOOR = 1e-4
PLACES_PER_DIGIT = 1 + PARTS_PER_DIGIT
"""A path through the code has a gap before each digit, then the digit's parts, and one last gap."""


def carrying_frames(probabilities: Vectors, code: str) -> Mask | None:
    """Mark the code's frames, given each frame's state probabilities. None if a digit is missing or left over."""
    quiet, other = probabilities[:, QUIET], probabilities[:, OTHER_SPEECH]
    digit_shares = by_digit(probabilities)
    gap = quiet + other
    columns = [gap]
    for digit in code:
        columns += [*probabilities[:, states_of(digit)].T, gap]
    places = _best_path(np.log(np.stack(columns, axis=1) + PROBABILITY_FLOOR))
    position, part = np.divmod(places, PLACES_PER_DIGIT)
    in_gap = part == 0

    # The decoder sometimes skips digits, such as an old answer played before the new one.
    if any(end - start > LONGEST_STRAY_DIGIT for start, end in runs(in_gap & (digit_shares.max(axis=1) > 0.8))):
        return None

    carrying: Mask = ~in_gap & (digit_shares.sum(axis=1) > other)
    for index, digit in enumerate(code):
        own = digit_shares[carrying & (position == index), int(digit)]
        if not SHORTEST_DIGIT <= len(own) <= LONGEST_DIGIT or own.max() < LEAST_PEAK:
            return None

    for _ in range(MARGIN):  # soft edges, but never into other speech
        beside = np.convolve(carrying, [1, 1, 1], "same") > 0
        carrying |= beside & (other < 0.2)
    return carrying


def runs(mask: Mask) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _best_path(log_scores: Vectors) -> NDArray[np.intp]:
    """Viterbi, left to right through the columns. Only gaps may be skipped."""
    frame_count, place_count = log_scores.shape
    after_gap = np.arange(1 + PLACES_PER_DIGIT, place_count, PLACES_PER_DIGIT)
    totals = np.full(place_count, -np.inf)
    totals[0] = 0
    moves = np.zeros(log_scores.shape, np.intp)
    for frame in range(frame_count):
        by_move = np.full((3, place_count), -np.inf)
        by_move[0] = totals
        by_move[1, 1:] = totals[:-1]
        by_move[2, after_gap] = totals[after_gap - 2]
        moves[frame] = by_move.argmax(axis=0)
        totals = by_move.max(axis=0) + log_scores[frame]

    places = np.empty(frame_count, np.intp)
    place = place_count - 2 + int(totals[-2:].argmax())
    for frame in reversed(range(frame_count)):
        places[frame] = place
        place -= moves[frame, place]
    return places
