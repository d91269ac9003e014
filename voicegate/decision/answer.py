"""This module follows one answer to one code: whether it says the code, and which of its speech does."""

from collections.abc import Callable
from enum import Enum, auto
from itertools import compress

import numpy as np

from voicegate.audio.units import Decibels, Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import BLOCK, SpeechFrames
from voicegate.recognition.digits.codes import SHORTEST, code_count
from voicegate.recognition.digits.own.features import FRAME, Conditions, frame_powers
from voicegate.recognition.digits.own.gain import SaidDigits
from voicegate.recognition.digits.reading import FINAL_PAUSE, Heard, Reader, Reading, Spans

GUESS_ODDS = 10_000
"""A sound passes a code that it was not made for at most once in this many. docs/challenge.md promises that."""
# The values below were chosen, not measured. `benchmarks.challenge` shows how members fare with them.
_FEWEST_DIGITS = 3
"""With fewer digits than this, speech is passing conversation and not a wrong answer."""
_PAUSE_AFTER_ALL: Seconds = 1.4
"""After enough digits for a code, a pause this long ends a wrong answer."""
_PAUSE_AFTER_SOME: Seconds = 2.5
"""After fewer digits the speaker may be looking at the code again, so the pause may be longer."""
_LENIENT_SHARE, _LENIENT_SHARE_AT_END = 1 / 2, 7 / 8
"""The share of the readings that may be lenient ones: while the speaker may go on, and once they seem to have ended."""
_LEAST_DETECTED: Seconds = 1.0
"""If the voice activity detector finds less speech than this in a right answer, noise has hidden some from it. Every
block that carries a digit then counts as speech."""
_GAP_BLOCKS = 2
"""A pause between two digits is scored with them only if it is at most this long."""
_EDGE_BLOCKS = 2
"""This much background is scored before the first digit and after the last."""
_EDGE_FRAMES = _EDGE_BLOCKS * BLOCK // FRAME
_BACKGROUND_BELOW: Decibels = 8.0
"""A block counts as background if it holds no speech and is this far below the level of the digits."""
_TALK_BELOW: Decibels = 14.0
"""Talk counts as background too if it is this far below them, as a radio is."""
_OTHER_SPEECH_RANGE, _MOST_OVERLAP_PENALTY = (0.15, 0.25), 3.0
"""The threshold rises from 0 to the most penalty as the share of other speech in the digits goes through this range.

Nearly all adults' answers have less, in a noisy hall too. The range was chosen on `benchmarks.challenge`, where
mixtures of two voices that sounded like a member had 0.24 or more."""


def possible_codes(length: int) -> int:
    """Counts the codes of this length. A length below `SHORTEST`, which no door draws, counts as `SHORTEST`."""
    return code_count(max(length, SHORTEST))


def most_readings(length: int) -> int:
    """Returns how many readings of one answer may be compared with the code, without breaking `GUESS_ODDS`."""
    return possible_codes(length) // GUESS_ODDS


class AnswerState(Enum):
    """An answer is open until it has said the code, or has plainly failed to."""

    OPEN = auto()
    RIGHT = auto()
    WRONG = auto()


class Answer:
    """An answer compares a reader's readings with the code.

    Which readings are tried never depends on the code, and there are at most `most_readings` of them. That bounds the
    chance of a lucky guess, however bad the recogniser is.
    """

    def __init__(
        self, code: str, reader: Reader, is_prompt: Callable[[Spans], bool] = lambda _: False, earlier: str = ""
    ) -> None:
        """Starts an answer. `is_prompt` says whether some digits are the gate's own prompt, heard back.

        `earlier` is the first code, if this is the second, since the speaker may still be repeating it.
        """
        self._earlier = earlier
        self.code, self._reader, self._is_prompt = code, reader, is_prompt
        self.reading = Reading(code, ())
        """The latest reading that was the code."""
        self._during_prompt, self._prompt_blocks = "", 0
        self._blocks: list[Block] = []
        self._heard = Heard()
        self.tried: dict[str, Reading] = {}
        self._most_readings = most_readings(len(code))

    def push(self, block: Block, hears_itself: bool = False) -> AnswerState:
        """Takes the next block. `hears_itself` says that the loudspeaker may be audible in it."""
        self._blocks.append(block)
        self._heard = self._reader.push(block)
        if hears_itself:
            self._during_prompt, self._prompt_blocks = self._heard.digits, len(self._blocks)
        for reading in self._heard.readings:
            if self._may_try(reading):
                self.tried[reading.digits] = reading
            if reading.digits == self.code and self.code in self.tried and reading.spans != self.reading.spans:
                self.reading = reading
                if not self._is_prompt(reading.spans):
                    return AnswerState.RIGHT
        return AnswerState.WRONG if len(self.tried) == self._most_readings or self._has_stopped() else AnswerState.OPEN

    def _may_try(self, reading: Reading) -> bool:
        if reading.digits in self.tried or len(self.tried) == self._most_readings:
            return False
        # Readings are kept back for strict ones, because a false start could otherwise use them all up.
        share = _LENIENT_SHARE_AT_END if self._heard.pause >= FINAL_PAUSE else _LENIENT_SHARE
        lenient = sum(each.lenient for each in self.tried.values())
        return not reading.lenient or lenient < int(share * self._most_readings)

    def _has_stopped(self) -> bool:
        enough = all(len(digits) >= len(self.code) for digits in (self._heard.digits, *self._heard.other_digits))
        return self.has_wrong_digits and self._heard.pause >= (_PAUSE_AFTER_ALL if enough else _PAUSE_AFTER_SOME)

    @property
    def has_wrong_digits(self) -> bool:
        """Whether digits were said, since the prompt, that do not end in the beginning of the code."""
        digits, beginnings = self._heard.digits, tuple(self.code[:count] for count in range(2, len(self.code)))
        begun = any(each.endswith(beginnings) for each in (digits, *self._heard.other_digits))
        if len(digits) < _FEWEST_DIGITS or begun or digits == self._during_prompt or digits in self._earlier:
            return False
        # The sound must also be speech, because a crying baby can be recognised as "oh, oh, eight". Some of it must
        # come after the prompt, because a reader may change its mind about the prompt's echo later.
        return Utterance(self._blocks[self._prompt_blocks :]).is_talk

    @property
    def speech(self) -> Utterance:
        """All that was heard so far, or nothing if no digit was among it."""
        return Utterance(self._blocks if self._heard.digits or self.tried else ())

    @property
    def overlap_penalty(self) -> float:
        """What is added to the threshold, since a member's recording may be playing over a stranger's digits."""
        return float(np.interp(self.reading.other_speech, _OTHER_SPEECH_RANGE, (0, _MOST_OVERLAP_PENALTY)))

    def said_digits(self) -> SaidDigits:
        """Returns the stretch of a right answer that holds the code, to be aligned with members' digit codebooks."""
        powers, spans = frame_powers(self._blocks), self.reading.spans
        start, end = max(spans[0][0] // FRAME - _EDGE_FRAMES, 0), spans[-1][1] // FRAME + _EDGE_FRAMES
        return SaidDigits(self.code, powers[start:end], Conditions.of(powers))

    def blocks_to_score(self) -> list[Block]:
        """Returns the blocks to score for a right answer: those that carry the code, and the background near them.

        Other speech is left out unless it is faint, because it may be a recording of a member that is played beside a
        stranger's digits.
        """
        carries = [_overlap(index, self.reading.spans) >= BLOCK / 3 for index in range(len(self._blocks))]
        powers = [float(block.samples.var()) for block in self._blocks]
        level = sum(compress(powers, carries)) / sum(carries)
        first, last = carries.index(True), len(carries) - 1 - carries[::-1].index(True)

        def is_close(index: int) -> bool:
            """Leaves out long pauses, which would otherwise make up most of what is scored."""
            if first < index < last:
                return any(carries[max(index - _GAP_BLOCKS, 0) : index]) and any(
                    carries[index + 1 : index + 1 + _GAP_BLOCKS]
                )
            return first - _EDGE_BLOCKS <= index <= last + _EDGE_BLOCKS

        is_drowned = Utterance(compress(self._blocks, carries)).speech_seconds < _LEAST_DETECTED
        scored = []
        for index, block in enumerate(self._blocks):
            below = _TALK_BELOW if block.speech else _BACKGROUND_BELOW
            if carries[index]:
                scored.append(self._as_speech(index) if is_drowned else block)
            elif powers[index] < level / 10 ** (below / 10) and is_close(index):
                scored.append(Block(block.samples, None))
        return scored

    def _as_speech(self, index: int) -> Block:
        block = self._blocks[index]
        before = self._blocks[index - 1].samples if index else np.zeros(BLOCK, np.float32)
        return block if block.speech else Block(block.samples, SpeechFrames.assumed(before, block.samples))


def _overlap(block: int, spans: Spans) -> int:
    """Counts the samples of the block with this index that lie within the spans."""
    return sum(max(0, min(end, (block + 1) * BLOCK) - max(start, block * BLOCK)) for start, end in spans)
