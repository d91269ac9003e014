"""Reads an answer while it is spoken: follows the near voice, and allows for restarts, asides and one slip."""

import math
from collections.abc import Iterator, Sequence

from voicegate.audio.units import Decibels, Samples
from voicegate.recognition.digits.network import DigitNetwork, StateStream
from voicegate.recognition.digits.reading import Heard, Reading
from voicegate.recognition.digits.search import Search, Word
from voicegate.recognition.digits.states import FRAME_SECONDS, HOP, OTHER_SPEECH, QUIET

RUNNER_UP = 30.0
"""How far a path may score below the best, and still be read."""
SLIPS = 3
"""How many of the digits are each tried as the one that was not meant."""
FAR: Decibels = 18.0
"""A digit this much softer than the others is someone else's."""

# In frames.
_SETTLED = 1
_AROUND = 40
_STOPPED = 8
_MISSED = 25
_LONGEST_ASIDE = 80
_LONGEST_DIGIT = 60


class DigitRecogniser:
    def __init__(self, network: DigitNetwork | None = None) -> None:
        self._network = network or DigitNetwork()

    def begin(self, length: int) -> "DigitReader":
        return DigitReader(StateStream(self._network), length)


class DigitReader:
    def __init__(self, frames: StateStream, length: int) -> None:
        self._frames, self._length = frames, length
        self._search = Search(length + 1)
        self._talk = [0.0]
        """How many frames of other speech come before each frame."""

    def push(self, block: Samples) -> Heard:
        nearly_done = len(self._search.paths[0].words) >= self._length - 2
        for scores, level in self._frames.push(block, urgent=nearly_done):
            self._search.step(scores, level)
            self._talk.append(self._talk[-1] + math.exp(scores[OTHER_SPEECH]))
        best, now = self._search.paths[0], self._search.frames
        said = self._near(best.words)
        readings = list(self._readings(said))
        if not said or self._is_scattered(said):
            return Heard(readings)
        pause = (now - said[-1].end) * FRAME_SECONDS if best.state == QUIET else 0.0
        return Heard(readings, "".join(word.digit for word in said), pause)

    def _readings(self, said: Sequence[Word]) -> Iterator[Reading]:
        length, (best, *others) = self._length, self._search.paths
        if self._is_whole(said, length):
            yield _reading(said[-length:], lenient=False)
        # Until the speaker stops, runners-up would only use up the readings that are allowed.
        pause = self._search.frames - said[-1].end if said and best.state == QUIET else 0
        for path in others if pause >= (_STOPPED if len(said) >= length else _MISSED) else ():
            if path.score > best.score - RUNNER_UP and self._is_whole(words := self._near(path.words), length):
                yield _reading(words[-length:], lenient=True)
        if self._is_whole(said, length + 1):
            last = said[-length - 1 :]
            for slip in sorted(range(1, length), key=lambda at: -self._looks_like_a_slip(*last[at - 1 : at + 2]))[
                :SLIPS
            ]:
                yield _reading([*last[:slip], *last[slip + 1 :]], lenient=True)

    def _is_scattered(self, said: Sequence[Word]) -> bool:
        start, end = max(said[0].start - _AROUND, 0), min(said[-1].end + _AROUND, self._search.frames)
        return self._talk_between(start, end) > 0.7 * sum(word.end - word.start for word in said)

    def _is_whole(self, words: Sequence[Word], length: int) -> bool:
        return len(words) >= length and self._search.frames - words[-1].end >= _SETTLED

    def _looks_like_a_slip(self, before: Word, word: Word, following: Word) -> float:
        """People repeat a digit or break off after it, and an aside may be taken for one."""
        if word.digit == following.digit:
            return math.inf
        return (
            following.start
            - word.end
            + min(word.start - before.end, following.start - word.end)
            + 4 * self._talk_between(word.start, following.start)
        )

    def _near(self, words: Sequence[Word]) -> list[Word]:
        """The near voice's digits since the last long stretch of talk."""
        # The second loudest, since a bang may fall on one.
        least = min(sorted(word.level for word in words)[-2:], default=0.0) - FAR
        near: list[Word] = []
        for word in words:
            if word.level >= least and word.end - word.start <= _LONGEST_DIGIT:
                if near and self._talk_between(near[-1].end, word.start) > _LONGEST_ASIDE:
                    near.clear()
                near.append(word)
        return near

    def _talk_between(self, start: int, end: int) -> float:
        return self._talk[end] - self._talk[start]


def _reading(words: Sequence[Word], lenient: bool) -> Reading:
    spans = tuple((word.start * HOP, word.end * HOP) for word in words)
    return Reading("".join(word.digit for word in words), spans, lenient)
