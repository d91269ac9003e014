"""One answer to one code: whether it says the code, and which of its speech does."""

from collections.abc import Callable
from enum import Enum, auto

from voicegate.audio.units import Decibels, Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import BLOCK
from voicegate.recognition.digits.codes import SHORTEST, code_count
from voicegate.recognition.digits.reading import Heard, Reader, Reading, Spans

GUESS_ODDS = 10_000
"""Against any sound passing a code that it was not made for."""
_FEWEST_DIGITS = 3
"""That make an answer, right or wrong, and not passing talk."""
_PAUSE_AFTER_ALL: Seconds = 1.4
_PAUSE_AFTER_SOME: Seconds = 2.5
_GAP, _EDGE = 2, 2
"""In blocks: the quiet that is scored between digits, and around them all."""
_ROOM: Decibels = 8.0
"""How far below the code a sound must be, to be scored along with it."""


def possible_codes(length: int) -> int:
    """No door draws a code that is shorter than SHORTEST."""
    return code_count(max(length, SHORTEST))


def most_readings(length: int) -> int:
    return possible_codes(length) // GUESS_ODDS


class AnswerState(Enum):
    OPEN = auto()
    RIGHT = auto()
    WRONG = auto()


class Answer:
    """Which readings are tried never depends on the code, and there are at most `most_readings` of them."""

    def __init__(
        self, code: str, reader: Reader, is_prompt: Callable[[Spans], bool] = lambda _: False, earlier: str = ""
    ) -> None:
        """`earlier` is the first code, if this is the second: the speaker may still be repeating it."""
        self._earlier = earlier
        self.code, self._reader, self._is_prompt = code, reader, is_prompt
        self._spans: Spans = ()
        self._during_prompt = ""
        self._blocks: list[Block] = []
        self._heard = Heard()
        self.tried: dict[str, Reading] = {}
        self._most = most_readings(len(code))

    def push(self, block: Block, hears_itself: bool = False) -> AnswerState:
        self._blocks.append(block)
        self._heard = self._reader.push(block.samples)
        if hears_itself:
            self._during_prompt = self._heard.digits
        for reading in self._heard.readings:
            if self._may_try(reading):
                self.tried[reading.digits] = reading
            if reading.digits == self.code and self.code in self.tried and reading.spans != self._spans:
                self._spans = reading.spans
                if not self._is_prompt(reading.spans):
                    return AnswerState.RIGHT
        return AnswerState.WRONG if len(self.tried) == self._most or self._has_stopped() else AnswerState.OPEN

    def _may_try(self, reading: Reading) -> bool:
        if reading.digits in self.tried or len(self.tried) == self._most:
            return False
        # Half are kept for plain readings, or a false start could use them all up.
        return not reading.lenient or sum(each.lenient for each in self.tried.values()) < self._most // 2

    def _has_stopped(self) -> bool:
        enough = len(self._heard.digits) >= len(self.code)
        return self.is_astray and self._heard.pause >= (_PAUSE_AFTER_ALL if enough else _PAUSE_AFTER_SOME)

    @property
    def is_astray(self) -> bool:
        """Whether digits were said, since the prompt, that do not end in the beginning of the code."""
        digits = self._heard.digits
        begun = any(digits.endswith(self.code[:count]) for count in range(2, len(self.code)))
        if len(digits) < _FEWEST_DIGITS or begun or digits == self._during_prompt or digits in self._earlier:
            return False
        return Utterance(self._blocks).is_talk  # a crying baby can sound like "oh, oh, eight"

    @property
    def speech_seconds(self) -> Seconds:
        """Nothing, if no digit was among it."""
        return Utterance(self._blocks).speech_seconds if self._heard.digits or self.tried else 0.0

    def carrier(self) -> list[Block]:
        """The speech that carries the code, and the room around it. The rest may be someone else's recording."""
        carries = [_overlap(index, self._spans) >= BLOCK / 3 for index in range(len(self._blocks))]
        powers = [float(block.samples.var()) for block in self._blocks]
        own = [power for power, carried in zip(powers, carries, strict=True) if carried]
        room = sum(own) / max(len(own), 1) / 10 ** (_ROOM / 10)
        first, last = carries.index(True), len(carries) - 1 - carries[::-1].index(True)

        def is_close(index: int) -> bool:
            """Long pauses would make up most of what is scored."""
            if first < index < last:
                return any(carries[max(index - _GAP, 0) : index]) and any(carries[index + 1 : index + 1 + _GAP])
            return first - _EDGE <= index <= last + _EDGE

        return [
            block
            for index, block in enumerate(self._blocks)
            if carries[index] or (not block.speech and powers[index] < room and is_close(index))
        ]


def _overlap(block: int, spans: Spans) -> int:
    return sum(max(0, min(end, (block + 1) * BLOCK) - max(start, block * BLOCK)) for start, end in spans)
