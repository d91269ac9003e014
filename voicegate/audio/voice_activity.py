"""The voice activity detector marks the usable speech in a stream, one 100 ms block at a time.

webrtcvad alone calls any loud, steady sound speech. So a frame must also stand above the noise floor and lie next
to voiced, speech-like frames, which leaves out hum, wind and breath too. The cheapest test comes first.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicegate.audio import speech_classifier
from voicegate.audio.spectrum import HOP, WINDOW, Frames, analyse
from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds

BLOCK = 1600
"""The samples in a block. A capture loop idled at 0.6% of a core with these 100 ms, and at 1.4% with 30 ms."""
BLOCK_SECONDS: Seconds = BLOCK / SAMPLE_RATE
FRAME_SECONDS: Seconds = HOP / SAMPLE_RATE
VOICED = 0.35
"""The periodicity above which a frame has a pitch. It was chosen, not measured; the fitted models depend on it."""

_VAD_FRAME = 320
"""The samples in a frame of webrtcvad, which takes 10, 20 or 30 ms. A block holds five of these."""
_SPEECH_BAND = np.array([1, 1, 1, 1, 1, 0, -1, -1, -1, -1, -1], np.float32) / (7 * _VAD_FRAME**0.5)
"""A cheap band-pass filter that peaks near 1 kHz. Its scale makes a frame's sum of squares a mean power."""
# The values below were chosen, not measured. Powers are relative to full scale.
_DIGITAL_SILENCE = 1e-10
"""A power of -100 dB is about the rounding noise of 16-bit audio, so no room is quieter."""
_QUIETEST_SPEECH = 1e-8
"""Nothing below -80 dB is speech, however low the noise floor is."""
_ABOVE_FLOOR = 3.5
"""Speech must have this many times the power of the noise floor, which is 5.4 dB more."""
_FLOOR_BLOCKS = 20
"""The noise floor is the least power in the last 2 s, since speech nearly always pauses within that time."""
_VAD_FLOOR = 1e-6
"""The audio that webrtcvad gets is amplified, by at most 30 times, until its noise floor is at -60 dB."""
_LEAST_LOG_ODDS = -3.0
"""A block is dropped if the speech classifier's odds are below this, which is 1 to 20."""
_LOG_ODDS_DECAY = 0.7
"""The share of the log odds that carries over to the next block, so that one odd block does not decide."""
_FRAME_WEIGHT = 0.06
"""Each frame's log odds count for only this much, because neighbouring frames are far from independent."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class SpeechFrames:
    """This is what the detector found in a block that holds usable speech."""

    frames: Frames
    usable: Mask
    count: int
    """How many frames are usable."""
    log_odds: float
    """The log odds that the sound is speech, smoothed over the last few blocks."""
    snr: Decibels

    @classmethod
    def assumed(cls, previous: Samples, block: Samples) -> Self:
        """Takes a whole block for speech, at the lowest level that counts, because a recogniser found a word in it."""
        count = BLOCK // HOP
        return cls(_frames_of(previous, block), np.ones(count, bool), count, 0.0, 10 * math.log10(_ABOVE_FLOOR))


def _frames_of(previous: Samples, block: Samples) -> Frames:
    return analyse(np.concatenate((previous[HOP - WINDOW :], block)))


class VoiceActivityDetector:
    """A detector follows one stream. It tracks that stream's noise floor, so it must be given every block in order."""

    def __init__(self) -> None:
        import webrtcvad  # late, because it takes a tenth of the time of a command that hears nothing

        self._vad = webrtcvad.Vad(1)
        self._previous: Samples = np.zeros(BLOCK, np.float32)
        self._block_minima: deque[float] = deque(maxlen=_FLOOR_BLOCKS)
        self._after_silence = False
        self._after_voice = False
        self._log_odds = 0.0
        self._noisy_blocks = 0
        self.floor = 0.0
        """Power of the background noise in the speech band."""
        self.power = 0.0
        """Power of the last block's loudest 20 ms in the speech band."""

    def push(self, block: Samples) -> SpeechFrames | None:
        """Takes the next block, and returns its usable speech, or None if it has none."""
        previous, self._previous = self._previous, block
        after_voice, self._after_voice = self._after_voice, False
        previous_power = self.power

        pieces = np.correlate(block, _SPEECH_BAND).reshape(BLOCK // _VAD_FRAME, -1)
        powers: list[float] = np.vecdot(pieces, pieces).tolist()
        self.power = max(powers)
        loud_enough = self._track_floor(min(powers))
        if self.power <= loud_enough:
            self._log_odds *= _LOG_ODDS_DECAY
            self._noisy_blocks = 0
            return None
        self._noisy_blocks += 1
        # A noise that goes on, and grows no louder, is analysed only every other block, to save CPU time.
        if self._noisy_blocks > 3 and self._noisy_blocks % 2 and self.power < 2 * previous_power:
            return None

        self._log_odds *= _LOG_ODDS_DECAY
        loud = self._ask_vad(block, [power > loud_enough for power in powers])
        # Less is asked of a block that follows voiced speech, as it may hold the unvoiced end of a word.
        if sum(loud) < (1 if after_voice else 2):
            return None
        usable = np.array(loud).repeat(_VAD_FRAME // HOP)
        frames = _frames_of(previous, block)
        voiced = usable & (frames.periodicity > VOICED)
        voiced_count = np.count_nonzero(voiced)
        if voiced_count >= 2:
            odds = speech_classifier.speech_log_odds(speech_classifier.frame_features(frames)[voiced])
            self._log_odds += _FRAME_WEIGHT * float(odds.sum())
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
        self._block_minima.append(math.inf if silent or self._after_silence else quietest)
        self._after_silence = silent
        least = min(self._block_minima)
        self.floor = 0.0 if least == math.inf else least
        # A recording may start in mid-word, so the floor of its first blocks is not trusted.
        if len(self._block_minima) <= 2:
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
