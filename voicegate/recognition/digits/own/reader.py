"""This module reads an answer while it is spoken, with the digit codebooks of the likeliest members."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from voicegate.audio.spectrum import BANDS
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Block, Utterance
from voicegate.recognition.digits.codes import is_easy
from voicegate.recognition.digits.own.codebook import DigitCodebooks, DigitRoster
from voicegate.recognition.digits.own.features import DELTA_REACH, FRAME, FRAME_SECONDS, Conditions, frame_powers
from voicegate.recognition.digits.own.gain import gains_of
from voicegate.recognition.digits.own.search import AlignedDigit, Trellis
from voicegate.recognition.digits.reading import FINAL_PAUSE, Heard, Reading

# These values were chosen for the share of codes that are read right in `own-digits/arabic`, in quiet and in a hall.
# The results for Persian and English were in view too.
_MEMBERS_SEARCHED = 5
_FIRST_SEARCH: Seconds = 0.5
_GROWTH, _MOST_BETWEEN_SEARCHES = 0.6, 1.5
"""The noise and the likeliest members are judged again when the speech has grown by this share, or by so many seconds.
Otherwise a radio that was on before the member spoke would have chosen them."""
_SHORTEST_PAUSE: Seconds = 0.16
_LEAST_GAIN = -0.15
"""Sound with less gain is not read as digits, so that talk and noise use up no readings."""

# These limits bound the time and memory of a search. They count frames.
_FRAMES_TO_CHOOSE_BY = 60
_MOST_FRAMES, _FRAMES_KEPT = 1000, 750
_LEAD_IN = 25
"""A search begins this long before the first speech."""


class _Leniency(NamedTuple):
    """This says which strings are read once the speaker has paused for so long.

    It grows with the pause, because a speaker who goes on would only waste the readings.
    """

    pause: Seconds
    strings: int
    margin: float
    """A string may cost this much more than the best."""


_AFTER_ALL = (_Leniency(0.0, 1, 6.0), _Leniency(0.3, 7, 6.0), _Leniency(0.7, 13, 6.0), _Leniency(FINAL_PAUSE, 40, 7.0))
_AFTER_SOME = (_Leniency(0.0, 0, 0.0), _Leniency(0.7, 4, 3.0), _Leniency(2.0, 40, 10.0))
"""With too few digits, either a soft one has passed for a pause, or the speaker is slow and has more to say."""


class OwnDigitReader:
    """This is the `Reader` for members who have enrolled their digits."""

    def __init__(self, roster: DigitRoster, length: int) -> None:
        self._roster, self._length = roster, length
        self._heard = Utterance()
        self._powers: Vectors = np.zeros((0, BANDS), np.float32)
        self._dropped = 0
        """The frames of the answer that came before those in `_powers`."""
        self._search: _Search | None = None
        self._search_again_at = _FIRST_SEARCH

    def push(self, block: Block) -> Heard:
        """Takes the answer's next block, and returns what has been heard so far."""
        heard = self._heard
        heard.append(block)
        self._powers = np.concatenate((self._powers, frame_powers(heard.blocks, len(heard.blocks) - 1)))
        if not heard.speech_seconds:
            self._keep_last(_LEAD_IN)
        elif len(self._powers) > _MOST_FRAMES or (heard.is_talk and heard.speech_seconds >= self._search_again_at):
            self._keep_last(_FRAMES_KEPT)
            self._search_again_at = heard.speech_seconds + min(_GROWTH * heard.speech_seconds, _MOST_BETWEEN_SEARCHES)
            self._search = _Search(self._roster, self._length, self._powers)
        return self._search.follow(self._powers, self._dropped) if self._search else Heard()

    def _keep_last(self, frames: int) -> None:
        self._dropped += max(len(self._powers) - frames, 0)
        self._powers = self._powers[-frames:]


class _Search:
    """This is one pass over an answer, with one estimate of its noise and one choice of members."""

    def __init__(self, roster: DigitRoster, length: int, powers: Vectors) -> None:
        self._length, self._conditions = length, Conditions.of(powers)
        audibility = self._conditions.audibility(powers)
        audible = np.flatnonzero(audibility >= audibility.max() / 2)
        loudest = audible[-2 * _FRAMES_TO_CHOOSE_BY :: 2]
        likeliest = roster.likeliest(self._conditions.frames(powers)[loudest], self._conditions, _MEMBERS_SEARCHED)
        self._names, self._people = zip(*likeliest, strict=True)
        self._trellis = Trellis.for_any(length + 1, DigitCodebooks.stacked(self._people), self._conditions)
        self._gains: dict[tuple[int, int, int], float] = {}

    def follow(self, powers: Vectors, dropped: int) -> Heard:
        """Takes up the frames that are new in `powers`."""
        trellis, conditions = self._trellis, self._conditions
        first = max(trellis.frames - DELTA_REACH, 0)
        trellis.advance(conditions.frames(powers[first:])[trellis.frames - first : -DELTA_REACH])
        person, place = divmod(int(trellis.costs.argmin()), self._length + 1)
        words = trellis.words(person, place + 1)
        if not words or (pause := (trellis.frames - words[-1].end) * FRAME_SECONDS) < _SHORTEST_PAUSE:
            return Heard(digits=_digits(words))
        if self._gain(person, words, powers) < _LEAST_GAIN:
            return Heard()
        strict, name = len(words) >= self._length, self._names[person]
        readings = [
            Reading(digits, tuple(_span(word, dropped) for word in its_words), rank > 0 or not strict, name)
            for rank, (digits, its_words) in enumerate(self._codes(person, words, pause))
        ]
        return Heard(readings, _digits(words), pause)

    def _codes(self, person: int, best: list[AlignedDigit], pause: Seconds) -> Iterator[tuple[str, list[AlignedDigit]]]:
        """Yields the codes that may have been said, with their words. The longer the pause, the more there are."""
        costs, length = self._trellis.costs[person], self._length
        is_short = len(best) < length
        _, count, margin = max(each for each in (_AFTER_SOME if is_short else _AFTER_ALL) if pause >= each.pause)
        margin -= float(costs[length - 1] - costs.min()) if is_short else 0
        if not (count and margin >= 0):
            return
        whole = best if len(best) == length else self._trellis.words(person, length)
        codes = _likeliest_codes(whole, count, margin) if whole else []
        yield from ((digits, whole) for digits in codes[:1])
        if len(best) > length and count > 1:  # one word was a slip of the tongue, a cough or a bark
            shorter = ([*best[:slip], *best[slip + 1 :]] for slip in range(len(best)))
            yield from ((_digits(words), words) for words in shorter if is_easy(_digits(words)))
        yield from ((digits, whole) for digits in codes[1:])

    def _gain(self, person: int, words: Sequence[AlignedDigit], powers: Vectors) -> float:
        if (key := (person, words[0].start, words[-1].end)) not in self._gains:
            self._gains[key] = gains_of(self._people[person], powers, self._conditions, words).mean
        return self._gains[key]


def _span(word: AlignedDigit, dropped: int) -> tuple[int, int]:
    return (dropped + word.start) * FRAME, (dropped + word.end) * FRAME


def _digits(words: Sequence[AlignedDigit]) -> str:
    return "".join(str(word.digit) for word in words)


def _likeliest_codes(words: Sequence[AlignedDigit], count: int, most_cost: float) -> list[str]:
    """The cheapest strings that could be drawn as a code, with the words where they are now. The best is first."""
    best = [(0.0, "")]
    for word in words:
        longer = (
            (cost + margin, digits + str(digit))
            for cost, digits in best
            for digit, margin in enumerate(word.margins.tolist())
            if cost + margin <= most_cost and is_easy(digits + str(digit))
        )
        best = heapq.nsmallest(count + 3, longer)
    return [digits for _, digits in best[:count]]
