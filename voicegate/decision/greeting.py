"""Tells when someone at the door has spoken and is waiting for a code, although talk behind them never pauses."""

from collections import deque

from voicegate.audio.utterance import Block
from voicegate.audio.voice_activity import BLOCK_SECONDS

_MEMORY_BLOCKS = round(4 / BLOCK_SECONDS)
_PAUSE_BLOCKS = round(0.5 / BLOCK_SECONDS)
_ONSET_BLOCKS = 3
_NEARER = 16.0
"""In power: 12 dB."""


class NearVoice:
    def __init__(self) -> None:
        self._powers: deque[float] = deque([0.0] * _MEMORY_BLOCKS, _MEMORY_BLOCKS)

    def push(self, block: Block) -> None:
        self._powers.append(float(block.samples.var()) if block.speech else 0.0)

    @property
    def has_begun(self) -> bool:
        """Whether a voice has just risen well above the talk that was going on."""
        return self._powers[-1] > _NEARER * max(list(self._powers)[:-_ONSET_BLOCKS])

    @property
    def has_paused(self) -> bool:
        """Whether nothing near as loud as the loudest recent speech has been said for a moment."""
        return _NEARER * max(list(self._powers)[-_PAUSE_BLOCKS:]) <= max(self._powers)
