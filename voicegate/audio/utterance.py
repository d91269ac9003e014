"""This module cuts a stream into blocks, and groups the blocks into utterances.

An utterance starts with a pre-roll from before its first speech, and lasts through pauses shorter than the hangover.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from voicegate.audio.units import Decibels, Samples, Seconds
from voicegate.audio.voice_activity import BLOCK, BLOCK_SECONDS, FRAME_SECONDS, SpeechFrames, VoiceActivityDetector

# These values were chosen, not measured.
PRE_ROLL_BLOCKS = 3
"""The blocks that are kept from before the first speech, since the detector misses a soft onset."""
HANGOVER: Seconds = 1.0
"""The default pause that ends an utterance. It is longer than the pauses within a sentence."""
_SPEECH_LOG_ODDS = 2.5
"""An utterance counts as someone talking once the log odds of its blocks add up to this."""
_CLEAR_LOG_ODDS = 0.7
"""A block with lower log odds than this, which are about 2 to 1, is not clearly speech."""
_LONGEST_UNCLEAR: Seconds = 1.5
"""An utterance ends when nothing has clearly been speech for this much longer than the hangover."""
_LEAST_DC_OFFSET = 0.001
"""A smaller offset, below -60 dBFS, is left in the audio."""
_MEAN = np.full(BLOCK, 1 / BLOCK, np.float32)
"""A product with this gives a block's mean, in a third of the time that `mean` or `sum` takes."""


@dataclass(frozen=True, slots=True)
class Block:
    """A block is 100 ms of audio, with the speech that the voice activity detector found in it, if any."""

    samples: Samples
    speech: SpeechFrames | None


class Utterance:
    """An utterance is a run of consecutive blocks, with running totals of the speech in them."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks: list[Block] = []
        self.is_talk = False
        """Whether the sound has proved to be someone talking. Until then no speaker model spends time on it."""
        self._frames = 0
        self._snr_sum = 0.0
        self._log_odds = 0.0
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> None:
        self.blocks.append(block)
        if speech := block.speech:
            self._frames += speech.count
            self._snr_sum += speech.count * speech.snr
            self._log_odds = max(self._log_odds + speech.log_odds, 0)
            self.is_talk = self.is_talk or self._log_odds >= _SPEECH_LOG_ODDS

    @property
    def speech_seconds(self) -> Seconds:
        """The length of the usable speech alone, without pauses or noise."""
        return round(self._frames * FRAME_SECONDS, 2)

    @property
    def seconds(self) -> Seconds:
        return len(self.blocks) * BLOCK_SECONDS

    @property
    def snr(self) -> Decibels:
        """The mean signal-to-noise ratio of the usable speech."""
        return self._snr_sum / max(self._frames, 1)

    def samples(self) -> Samples:
        return np.concatenate([block.samples for block in self.blocks])


class BlockSplitter:
    """This cuts chunks of any size into whole blocks, so that nothing downstream depends on the chunking.

    It also removes a cheap microphone's DC offset. Audio that has none passes bit for bit.
    """

    def __init__(self) -> None:
        self._rest: Samples = np.zeros(0, np.float32)
        self.offset = 0.0

    def cut(self, samples: Samples) -> Iterable[Samples]:
        """Returns the blocks that `samples` completes, and keeps the rest for the next call."""
        if len(self._rest):
            samples = np.concatenate((self._rest, samples))
        elif len(samples) == BLOCK:
            return (self._without_dc_offset(samples),)
        whole = len(samples) - len(samples) % BLOCK
        self._rest = samples[whole:]
        return [self._without_dc_offset(block) for block in samples[:whole].reshape(-1, BLOCK)]

    def _without_dc_offset(self, block: Samples) -> Samples:
        """The estimate changes only when the change stands out against the block's sound, so speech never sways it."""
        mean = float(block.dot(_MEAN))
        offset = mean if abs(mean) > _LEAST_DC_OFFSET else 0.0
        if offset != self.offset and (mean - self.offset) ** 2 >= float(block.dot(block)) / BLOCK - mean**2:
            self.offset = offset
        return block - np.float32(self.offset) if self.offset else block

    def padding(self) -> Samples:
        """Returns the silence that would complete the last block."""
        return np.full(-len(self._rest) % BLOCK, self.offset, np.float32)


class Segmenter:
    """A segmenter runs the voice activity detector on each block, and finds where utterances begin and end."""

    def __init__(self, hangover: Seconds = HANGOVER, detector: VoiceActivityDetector | None = None) -> None:
        self.hangover = hangover
        self.detector = detector or VoiceActivityDetector()
        self.utterance: Utterance | None = None
        """The utterance that the last block belongs to."""
        self.ended = False
        """Whether that block was its last."""
        self._pre_roll: deque[Samples] = deque(maxlen=PRE_ROLL_BLOCKS)
        self._pause_blocks = self._unclear_blocks = 0

    def push(self, samples: Samples) -> Utterance | None:
        """Takes one block, and returns the utterance that it belongs to, if any."""
        if self.ended:
            self.drop()
        speech = self.detector.push(samples)
        if self.utterance is None:
            if speech is None:
                self._pre_roll.append(samples)
                return None
            self.utterance = Utterance(Block(before, None) for before in self._pre_roll)
        self.utterance.append(Block(samples, speech))
        self._pause_blocks = 0 if speech else self._pause_blocks + 1
        self._unclear_blocks = 0 if speech and speech.log_odds >= _CLEAR_LOG_ODDS else self._unclear_blocks + 1
        # A ticking clock or a crying baby can fill every pause, so a long run of unclear sound ends an utterance too.
        self.ended = (
            self.pause >= self.hangover or self._unclear_blocks * BLOCK_SECONDS >= self.hangover + _LONGEST_UNCLEAR
        )
        return self.utterance

    @property
    def pause(self) -> Seconds:
        """The time since the utterance's last speech."""
        return self._pause_blocks * BLOCK_SECONDS

    def drop(self) -> None:
        """Forgets the current utterance and the pre-roll."""
        self.utterance, self.ended, self._unclear_blocks = None, False, 0
        self._pre_roll.clear()


def blocks_of(samples: Samples) -> Iterator[Block]:
    """Yields every block of a whole recording, with its speech marked."""
    splitter, detector = BlockSplitter(), VoiceActivityDetector()
    return (Block(cut, detector.push(cut)) for cut in (*splitter.cut(samples), *splitter.cut(splitter.padding())))


def utterances_in(samples: Samples) -> Iterator[Utterance]:
    """Yields every utterance of a whole recording, including those that are not someone talking."""
    blocker, segmenter = BlockSplitter(), Segmenter()
    for block in (*blocker.cut(samples), *blocker.cut(blocker.padding())):
        if (utterance := segmenter.push(block)) and segmenter.ended:
            yield utterance
    if segmenter.utterance and not segmenter.ended:
        yield segmenter.utterance
