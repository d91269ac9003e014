"""This module tells when someone at the door has spoken and waits for a code, even if speech behind them goes on."""

from collections import deque

from voicegate.audio.utterance import Block
from voicegate.audio.voice_activity import BLOCK_SECONDS

# These values were chosen, not measured. `benchmarks.challenge` tries members with speech 20 dB behind them.
_MEMORY_BLOCKS = round(4 / BLOCK_SECONDS)
"""Levels are compared over 4 s, which holds a greeting and what went before it."""
_PAUSE_BLOCKS = round(0.5 / BLOCK_SECONDS)
"""Half a second without the near voice ends a greeting."""
_ONSET_BLOCKS = 3
"""A voice may take this long to reach its level, so these last blocks do not count as background."""
_NEAR_VOICE_RATIO = 16.0
"""A voice at the door has at least this many times the power of speech behind it, which is 12 dB more."""


class NearVoice:
    """This tracks the recent level of speech, to tell the voice at the door from those further away."""

    def __init__(self) -> None:
        self._powers: deque[float] = deque([0.0] * _MEMORY_BLOCKS, _MEMORY_BLOCKS)

    def push(self, block: Block) -> None:
        self._powers.append(float(block.samples.var()) if block.speech else 0.0)

    @property
    def has_begun(self) -> bool:
        """Whether a voice has just risen well above the talk that was going on."""
        return self._powers[-1] > _NEAR_VOICE_RATIO * max(list(self._powers)[:-_ONSET_BLOCKS])

    @property
    def has_paused(self) -> bool:
        """Whether nothing near as loud as the loudest recent speech has been said for a moment."""
        return _NEAR_VOICE_RATIO * max(list(self._powers)[-_PAUSE_BLOCKS:]) <= max(self._powers)
