"""Groups blocks into utterances, with pre-roll before the speech and hangover across short pauses."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from voicegate.audio.units import Decibels, Samples, Seconds
from voicegate.audio.voice_activity import BLOCK, BLOCK_SECONDS, FRAME_SECONDS, SpeechFrames, VoiceActivityDetector

PRE_ROLL_BLOCKS = 3
HANGOVER: Seconds = 1.0
_TALK_LOG_ODDS = 2.5
_SURE_LOG_ODDS = 0.7
_DOUBT: Seconds = 1.5
_LEAST_OFFSET = 0.001


@dataclass(frozen=True, slots=True)
class Block:
    samples: Samples
    speech: SpeechFrames | None


class Utterance:
    """Consecutive blocks, and a tally of the speech in them."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks: list[Block] = []
        self.is_talk = False
        """Whether the sound has proved to be a talking voice. Until then no front end spends time on it."""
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
            self.is_talk = self.is_talk or self._log_odds >= _TALK_LOG_ODDS

    @property
    def speech_seconds(self) -> Seconds:
        return round(self._frames * FRAME_SECONDS, 2)

    @property
    def seconds(self) -> Seconds:
        return len(self.blocks) * BLOCK_SECONDS

    @property
    def snr(self) -> Decibels:
        return self._snr_sum / max(self._frames, 1)

    def samples(self) -> Samples:
        return np.concatenate([block.samples for block in self.blocks])


class Blocker:
    """Cuts chunks of any size into whole blocks, so that nothing downstream depends on the chunking.

    It also takes away a cheap microphone's constant offset. Audio that has none passes bit for bit.
    """

    def __init__(self) -> None:
        self._rest: Samples = np.zeros(0, np.float32)
        self.offset = 0.0

    def cut(self, samples: Samples) -> Iterable[Samples]:
        if len(self._rest):
            samples = np.concatenate((self._rest, samples))
        elif len(samples) == BLOCK:
            return (self._centred(samples),)
        whole = len(samples) - len(samples) % BLOCK
        self._rest = samples[whole:]
        return [self._centred(block) for block in samples[:whole].reshape(-1, BLOCK)]

    def _centred(self, block: Samples) -> Samples:
        """The offset moves only when it stands out against the sound in a block, so speech never sways it."""
        mean = float(block.sum()) / BLOCK
        offset = mean if abs(mean) > _LEAST_OFFSET else 0.0
        if offset != self.offset and abs(mean - self.offset) >= block.std():
            self.offset = offset
        return block - np.float32(self.offset) if self.offset else block

    def padding(self) -> Samples:
        """The silence that would complete the last block."""
        return np.full(-len(self._rest) % BLOCK, self.offset, np.float32)


class Segmenter:
    def __init__(self, hangover: Seconds = HANGOVER, detector: VoiceActivityDetector | None = None) -> None:
        self.hangover = hangover
        self.detector = detector or VoiceActivityDetector()
        self.utterance: Utterance | None = None
        """The utterance that the last block belongs to."""
        self.ended = False
        """Whether that block was its last."""
        self._pre_roll: deque[Samples] = deque(maxlen=PRE_ROLL_BLOCKS)
        self._pause_blocks = self._doubtful_blocks = 0

    def push(self, samples: Samples) -> Utterance | None:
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
        self._doubtful_blocks = 0 if speech and speech.log_odds >= _SURE_LOG_ODDS else self._doubtful_blocks + 1
        # A ticking clock or a crying baby would otherwise fill every pause, for ever.
        self.ended = self.pause >= self.hangover or self._doubtful_blocks * BLOCK_SECONDS >= self.hangover + _DOUBT
        return self.utterance

    @property
    def pause(self) -> Seconds:
        """Since the utterance's last speech."""
        return self._pause_blocks * BLOCK_SECONDS

    def drop(self) -> None:
        self.utterance, self.ended, self._doubtful_blocks = None, False, 0
        self._pre_roll.clear()


def utterances_in(samples: Samples) -> Iterator[Utterance]:
    """Every utterance of a whole recording, talk or not."""
    blocker, segmenter = Blocker(), Segmenter()
    for block in (*blocker.cut(samples), *blocker.cut(blocker.padding())):
        if (utterance := segmenter.push(block)) and segmenter.ended:
            yield utterance
    if segmenter.utterance and not segmenter.ended:
        yield segmenter.utterance
