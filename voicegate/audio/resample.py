"""Brings a stream of any rate and channel count to 16 kHz mono."""

import numpy as np
import soxr
from numpy.typing import NDArray

from voicegate.audio.units import SAMPLE_RATE, Samples


class Resampler:
    def __init__(self, rate: float) -> None:
        self._stream = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1, "float32")

    def convert(self, frames: NDArray[np.float32]) -> Samples:
        """Takes one column for each channel."""
        channels = frames.shape[1]
        mono = frames[:, 0] if channels == 1 else frames @ np.full(channels, 1 / channels, np.float32)
        return mono if self._stream is None else np.asarray(self._stream.resample_chunk(mono))

    def finish(self) -> Samples:
        nothing = np.zeros(0, np.float32)
        return nothing if self._stream is None else np.asarray(self._stream.resample_chunk(nothing, last=True))
