"""Brings the loudest recent voice to one level, so that the recogniser can tell it from those behind it."""

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.recognition.digits.states import FRAME_SECONDS, HOP

_PEAK_RMS = 0.12
_RELEASE = 3.0 * FRAME_SECONDS
"""Decibels a frame."""
_QUIETEST = -70.0
_RAMP = np.arange(1, HOP + 1, dtype=np.float32) / HOP


class Leveller:
    def __init__(self) -> None:
        self._peak = self._last = _QUIETEST

    def push(self, samples: Samples) -> tuple[Samples, Vectors]:
        """Takes whole frames. Also returns each one's level as it was, in decibels."""
        frames = samples.reshape(-1, HOP)
        levels = 10 * np.log10(frames.var(axis=1) + 1e-12)
        # A click lasts one frame, and must not deafen the seconds after it.
        held = np.minimum(levels, np.concatenate(([self._last], levels[:-1])) + 6)
        fall = _RELEASE * np.arange(len(frames) + 1)
        peaks = np.maximum(np.maximum.accumulate(np.concatenate(([self._peak], held)) + fall) - fall, _QUIETEST)
        self._peak, self._last = float(peaks[-1]), float(levels[-1])
        gains = (_PEAK_RMS * 10 ** (-peaks / 20)).astype(np.float32)[:, None]
        ramped = np.minimum(gains[:-1] + (gains[1:] - gains[:-1]) * _RAMP, 2 * gains[1:])
        return np.clip(frames * ramped, -1, 1).ravel(), levels
