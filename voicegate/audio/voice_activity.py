"""Marks the usable speech in a stream, one 100 ms block at a time.

webrtcvad alone calls any loud, steady sound speech. So a frame must also stand above the noise floor and lie next
to voiced, speech-like frames, which leaves out hum, wind and breath too. The cheapest test comes first.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import webrtcvad
from numpy.typing import NDArray

from voicegate.audio import speech_classifier
from voicegate.audio.spectrum import HOP, WINDOW, Frames, analyse
from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds

BLOCK = 1600
BLOCK_SECONDS: Seconds = BLOCK / SAMPLE_RATE
FRAME_SECONDS: Seconds = HOP / SAMPLE_RATE
VOICED = 0.35
"""The periodicity above which a frame has a pitch."""

_VAD_FRAME = 320
_SPEECH_BAND = np.array([1, 1, 1, 1, 1, 0, -1, -1, -1, -1, -1], np.float32) / (7 * _VAD_FRAME**0.5)
_DIGITAL_SILENCE = 1e-10
_QUIETEST_SPEECH = 1e-8
_ABOVE_FLOOR = 3.5
_FLOOR_BLOCKS = 20
_VAD_FLOOR = 1e-6
_LEAST_LOG_ODDS = -3.0
_MEMORY = 0.7

Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class SpeechFrames:
    """What was found in a block that holds usable speech."""

    frames: Frames
    usable: Mask
    count: int
    """How many frames are usable."""
    log_odds: float
    """That the sound is a talking voice."""
    snr: Decibels


class VoiceActivityDetector:
    def __init__(self) -> None:
        self._vad = webrtcvad.Vad(1)
        self._previous: Samples = np.zeros(BLOCK, np.float32)
        self._quietest: deque[float] = deque(maxlen=_FLOOR_BLOCKS)
        self._after_silence = False
        self._after_voice = False
        self._log_odds = 0.0
        self._noisy_blocks = 0
        self.floor = 0.0
        """Power of the background noise in the speech band."""
        self.power = 0.0
        """Power of the last block's loudest 20 ms in the speech band."""

    def push(self, block: Samples) -> SpeechFrames | None:
        previous, self._previous = self._previous, block
        after_voice, self._after_voice = self._after_voice, False
        before = self.power

        pieces = np.correlate(block, _SPEECH_BAND).reshape(BLOCK // _VAD_FRAME, -1)
        powers: list[float] = np.vecdot(pieces, pieces).tolist()
        self.power = max(powers)
        loud_enough = self._track_floor(min(powers))
        if self.power <= loud_enough:
            self._log_odds *= _MEMORY
            self._noisy_blocks = 0
            return None
        self._noisy_blocks += 1
        # A noise that goes on, and grows no louder, is looked at only every other block.
        if self._noisy_blocks > 3 and self._noisy_blocks % 2 and self.power < 2 * before:
            return None

        self._log_odds *= _MEMORY
        loud = self._ask_vad(block, [power > loud_enough for power in powers])
        if sum(loud) < (1 if after_voice else 2):
            return None
        usable = np.array(loud).repeat(_VAD_FRAME // HOP)
        frames = analyse(np.concatenate((previous[HOP - WINDOW :], block)))
        voiced = usable & (frames.periodicity > VOICED)
        voiced_count = np.count_nonzero(voiced)
        if voiced_count >= 2:
            odds = speech_classifier.speech_log_odds(speech_classifier.describe(frames)[voiced])
            self._log_odds += 0.06 * float(odds.sum())
            if self._log_odds < _LEAST_LOG_ODDS:
                return None
            self._after_voice = True
        elif not after_voice:
            return None
        self._noisy_blocks = 0
        snr = 10 * math.log10(self.power / max(self.floor, _DIGITAL_SILENCE))
        return SpeechFrames(frames, usable, 2 * sum(loud), self._log_odds, snr)

    def _track_floor(self, quietest: float) -> float:
        """Takes the least power of the last two seconds as the floor, and returns the power that speech must pass."""
        silent = quietest < _DIGITAL_SILENCE
        # Digital silence says nothing about the room, nor does the block in which it ends.
        self._quietest.append(math.inf if silent or self._after_silence else quietest)
        self._after_silence = silent
        least = min(self._quietest)
        self.floor = 0.0 if least == math.inf else least
        if len(self._quietest) <= 2:  # a recording may start in mid-word
            return _QUIETEST_SPEECH
        return max(self.floor * _ABOVE_FLOOR, _QUIETEST_SPEECH)

    def _ask_vad(self, block: Samples, loud: list[bool]) -> list[bool]:
        # webrtcvad misses half of very quiet speech, so a quiet room is turned up for it.
        gain = min(max(math.sqrt(_VAD_FLOOR / max(self.floor, _DIGITAL_SILENCE)), 1.0), 30.0)
        pcm = np.minimum(np.maximum(block * (32767 * gain), -32767), 32767).astype(np.int16).tobytes()
        size = 2 * _VAD_FRAME
        return [
            self._vad.is_speech(pcm[index * size : (index + 1) * size], SAMPLE_RATE) and passes
            for index, passes in enumerate(loud)
        ]
