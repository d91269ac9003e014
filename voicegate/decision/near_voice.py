"""Tells the voice at the door from fainter talk behind it, such as a radio, by their levels."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from voicegate.audio.utterance import PRE_ROLL_BLOCKS, Block, Utterance
from voicegate.audio.voice_activity import BLOCK, BLOCK_SECONDS
from voicegate.recognition.digits.reading import Heard, Reader

# These values were set by hand. `benchmarks.near_voice` tries members with talk 20 dB behind them.
_MEMORY_BLOCKS = round(4 / BLOCK_SECONDS)
"""Levels are compared over 4 s, which holds a greeting and what went before it."""
_PAUSE_BLOCKS = round(0.5 / BLOCK_SECONDS)
"""Half a second without the near voice ends a greeting."""
_ONSET_BLOCKS = 3
"""A voice may take this long to reach its level, so these last blocks do not count as background."""
_NEAR_VOICE_RATIO = 16.0
"""A voice at the door has at least this many times the power of speech behind it, which is 12 dB more."""
_LEAST_FAINT_BLOCKS = 6
"""Less faint speech than this may be the near voice's own soft start."""
_LEAST_FAINT_BLOCKS_IN_AN_ANSWER = 12
"""An answer may begin with two or three soft digits, and losing those would make it wrong."""
_LATEST_ONSET_BLOCKS = 10
"""A near voice is noticed within its first second. Later, the faint part could be a soft stretch of its own."""


class NearVoice:
    """This tracks the recent level of speech, to tell the voice at the door from those further away."""

    def __init__(self, least_faint_blocks: int = _LEAST_FAINT_BLOCKS) -> None:
        self._least_faint_blocks = least_faint_blocks
        self._powers: deque[float] = deque([0.0] * _MEMORY_BLOCKS, _MEMORY_BLOCKS)
        self._blocks: deque[Block] = deque(maxlen=_MEMORY_BLOCKS)

    def push(self, block: Block) -> None:
        self._powers.append(float(block.samples.var()) if block.speech else 0.0)
        self._blocks.append(block)

    @property
    def has_begun(self) -> bool:
        """Whether a voice has just risen well above the talk that was going on."""
        return self._powers[-1] > _NEAR_VOICE_RATIO * max(list(self._powers)[:-_ONSET_BLOCKS])

    @property
    def has_paused(self) -> bool:
        """Whether nothing near as loud as the loudest recent speech has been said for a moment."""
        return _NEAR_VOICE_RATIO * max(list(self._powers)[-_PAUSE_BLOCKS:]) <= max(self._powers)

    def take_onset(self) -> Utterance | None:
        """Returns the start of a voice that has just broken into far fainter talk. It does so once for each voice."""
        powers = list(self._powers)[-len(self._blocks) :]
        if not (faint := max(powers[-_LATEST_ONSET_BLOCKS:]) / _NEAR_VOICE_RATIO):
            return None
        start = next(index for index, power in enumerate(powers) if power > faint)
        if len(powers) - start > _LATEST_ONSET_BLOCKS or sum(map(bool, powers[:start])) < self._least_faint_blocks:
            return None
        blocks = list(self._blocks)
        lead_in = [Block(block.samples, None) for block in blocks[start - PRE_ROLL_BLOCKS : start]]
        if not (
            onset := Utterance([*lead_in, *blocks[start:]])
        ).is_talk:  # a bang or a bark must not restart an attempt
            return None
        self._blocks = deque(blocks[start:], _MEMORY_BLOCKS)
        return onset

    def forget_talk(self) -> None:
        """Drops the blocks so far, so that the next voice is not compared with talk that has ended."""
        self._blocks.clear()


class NearVoiceReader:
    """This reader starts afresh when a voice breaks into far fainter sound, such as a radio or the prompt's echo.

    Digits that were read into that sound would otherwise join the member's, and use up the readings that are allowed.
    """

    def __init__(self, new_reader: Callable[[], Reader]) -> None:
        self._new_reader, self._reader = new_reader, new_reader()
        self._near_voice = NearVoice(_LEAST_FAINT_BLOCKS_IN_AN_ANSWER)
        self._blocks = self._start = 0

    def push(self, block: Block) -> Heard:
        """Takes the answer's next block. The spans of the readings still count from the answer's start."""
        self._near_voice.push(block)
        self._blocks += 1
        if onset := self._near_voice.take_onset():
            self._reader, self._start = self._new_reader(), (self._blocks - len(onset.blocks)) * BLOCK
            for earlier in onset.blocks[:-1]:
                self._reader.push(earlier)
        heard, by = self._reader.push(block), self._start
        moved = [replace(it, spans=tuple((start + by, end + by) for start, end in it.spans)) for it in heard.readings]
        return replace(heard, readings=moved)
