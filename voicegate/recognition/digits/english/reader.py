"""This module reads an answer while it is spoken.

It follows the nearest voice, and allows for restarts, for other words in between, and for one slip of the tongue.
"""

import math
from collections.abc import Iterator, Sequence

from voicegate.audio.units import Decibels
from voicegate.audio.utterance import Block
from voicegate.recognition.digits.english.network import DigitNetwork, StateStream
from voicegate.recognition.digits.english.search import BeamSearch, Word
from voicegate.recognition.digits.english.states import FRAME_SECONDS, HOP, OTHER_SPEECH, QUIET
from voicegate.recognition.digits.reading import Heard, Reading

# These values were chosen on the strings that `benchmarks.words` measures, so its figures may flatter them.
_RUNNER_UP_MARGIN = 30.0
"""A hypothesis may score this far below the best, and still give a reading."""
_MOST_SLIPS_TRIED = 3
"""When one digit too many was said, this many of them are each tried as the one that was not meant."""
_DISTANT_VOICE: Decibels = 18.0
"""A digit this much softer than the others is someone else's."""
_MOST_OTHER_SPEECH = 0.7
"""Digits are part of a conversation if the other speech around them lasts more than this share of their length."""

# The rest are counted in frames of 24 ms.
_LEAST_GAP_AFTER = 1
"""A reading is given only this long after its last digit has ended."""
_CONTEXT = 40
"""Other speech counts as around the digits if it is this near to them."""
_PAUSE_AFTER_ALL = 8
"""Runners-up are read after this pause, if enough digits were heard."""
_PAUSE_AFTER_SOME = 25
"""They are read after this longer pause if too few were, since the best hypothesis may have missed one."""
_LONGEST_ASIDE = 80
"""After more other speech than this, the digits that came before are forgotten."""
_LONGEST_DIGIT = 60
"""A longer sound is not a digit."""


class DigitRecogniser:
    """This is the shipped `Recogniser`, for English digits. It loads the network once for all answers."""

    def __init__(self, network: DigitNetwork | None = None) -> None:
        self._network = network or DigitNetwork()

    def begin(self, length: int) -> "DigitReader":
        return DigitReader(StateStream(self._network), length)


class DigitReader:
    """This is the shipped `Reader`. It turns the beam search's hypotheses for one answer into readings."""

    def __init__(self, frames: StateStream, length: int) -> None:
        self._frames, self._length = frames, length
        self._search = BeamSearch(length + 1)
        self._other_speech = [0.0]
        """How many frames of other speech come before each frame."""

    def push(self, block: Block) -> Heard:
        """Takes the answer's next block, and returns what has been heard so far."""
        # Until the last two digits, a late result costs nothing, so the network may wait for a larger batch.
        nearly_done = len(self._search.hypotheses[0].words) >= self._length - 2
        for scores, level in self._frames.push(block.samples, urgent=nearly_done):
            self._search.step(scores, level)
            self._other_speech.append(self._other_speech[-1] + math.exp(scores[OTHER_SPEECH]))
        best, now = self._search.hypotheses[0], self._search.frames
        said = self._of_nearest_voice(best.words)
        readings = list(self._readings(said))
        if not said or self._is_scattered(said):
            return Heard(readings)
        pause = (now - said[-1].end) * FRAME_SECONDS if best.state == QUIET else 0.0
        return Heard(readings, "".join(word.digit for word in said), pause)

    def _readings(self, said: Sequence[Word]) -> Iterator[Reading]:
        """Yields the best hypothesis, then the runners-up, then the best with one digit left out."""
        length, (best, *others) = self._length, self._search.hypotheses
        if self._is_whole(said, length):
            yield self._reading(said[-length:], lenient=False)
        # Until the speaker stops, runners-up would only use up the readings that are allowed.
        pause = self._search.frames - said[-1].end if said and best.state == QUIET else 0
        for other in others if pause >= (_PAUSE_AFTER_ALL if len(said) >= length else _PAUSE_AFTER_SOME) else ():
            if other.score > best.score - _RUNNER_UP_MARGIN and self._is_whole(
                words := self._of_nearest_voice(other.words), length
            ):
                yield self._reading(words[-length:], lenient=True)
        if self._is_whole(said, length + 1):
            last = said[-length - 1 :]
            likeliest_first = sorted(range(1, length), key=lambda at: -self._slip_score(*last[at - 1 : at + 2]))
            for slip in likeliest_first[:_MOST_SLIPS_TRIED]:
                yield self._reading([*last[:slip], *last[slip + 1 :]], lenient=True)

    def _is_scattered(self, said: Sequence[Word]) -> bool:
        """Says whether the digits are only scattered through other speech, and so are no answer."""
        start, end = max(said[0].start - _CONTEXT, 0), min(said[-1].end + _CONTEXT, self._search.frames)
        return self._other_speech_between(start, end) > _MOST_OTHER_SPEECH * sum(word.end - word.start for word in said)

    def _is_whole(self, words: Sequence[Word], length: int) -> bool:
        return len(words) >= length and self._search.frames - words[-1].end >= _LEAST_GAP_AFTER

    def _slip_score(self, before: Word, word: Word, following: Word) -> float:
        """Ranks how likely it is that `word` was not meant. Higher is likelier.

        People repeat a digit or break off after a wrong one, and another word may be mistaken for a digit.
        """
        if word.digit == following.digit:
            return math.inf
        return (
            following.start
            - word.end
            + min(word.start - before.end, following.start - word.end)
            + 4 * self._other_speech_between(word.start, following.start)
        )

    def _of_nearest_voice(self, words: Sequence[Word]) -> list[Word]:
        """Returns the digits that the nearest voice has said since the last long stretch of other speech."""
        # The second loudest digit sets the level, since a bang may fall on one.
        least = min(sorted(word.level for word in words)[-2:], default=0.0) - _DISTANT_VOICE
        near: list[Word] = []
        for word in words:
            if word.level >= least and word.end - word.start <= _LONGEST_DIGIT:
                if near and self._other_speech_between(near[-1].end, word.start) > _LONGEST_ASIDE:
                    near.clear()
                near.append(word)
        return near

    def _other_speech_between(self, start: int, end: int) -> float:
        return self._other_speech[end] - self._other_speech[start]

    def _reading(self, words: Sequence[Word], lenient: bool) -> Reading:
        spans = tuple((word.start * HOP, word.end * HOP) for word in words)
        other_speech = sum(self._other_speech_between(word.start, word.end) for word in words)
        share = other_speech / sum(word.end - word.start for word in words)
        return Reading("".join(word.digit for word in words), spans, lenient, other_speech=share)
