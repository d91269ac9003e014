"""This module brings a stream of any rate and channel count to 16 kHz mono, whatever its chunk sizes."""

import numpy as np
import soxr
from numpy.typing import NDArray

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds

RATES = range(8_000, 384_001)
"""The sample rates that are accepted, from the telephone's to the highest that audio interfaces commonly offer."""
MOST_CHANNELS = 32
"""The most channels that are mixed. It was chosen to be more than a door's microphone array would have."""

_MIX_WINDOW: Seconds = 0.1
"""Channels are mixed in windows as long as a microphone's chunks, so that live audio is never held back."""
_COVARIANCE_DECAY = 0.95
"""The share of the covariance that is kept from one window to the next. It was chosen to remember about 2 s."""
_OPPOSITE_PHASE = -0.7
"""A channel is inverted if its correlation with the loudest one is below this.

It was chosen, not measured, to be far from the zero that unrelated channels give.
"""


class _Mixer:
    """A mixer averages the channels, after inverting any that is wired in opposite phase and would cancel the rest."""

    def __init__(self, rate: float, channels: int) -> None:
        self.channels, self._window = channels, round(rate * _MIX_WINDOW)
        self._held = np.zeros((0, channels), np.float32)
        self._weights = np.full(channels, 1 / channels, np.float32)
        self._covariance = np.zeros((channels, channels))

    def mix(self, frames: NDArray[np.float32]) -> Samples:
        if self.channels == 1:
            return frames[:, 0]
        frames = np.concatenate((self._held, frames))
        whole = len(frames) - len(frames) % self._window
        self._held = frames[whole:]
        windows = frames[:whole].reshape(-1, self._window, self.channels)
        return np.concatenate([np.zeros(0, np.float32), *map(self._mix_window, windows)])

    def _mix_window(self, frames: NDArray[np.float32]) -> Samples:
        # Every seventh frame is enough to estimate a correlation, and costs less.
        subsampled = np.array(frames[::7].T, np.float64, order="C")
        subsampled -= subsampled.mean(axis=1, keepdims=True)
        self._covariance = _COVARIANCE_DECAY * self._covariance + subsampled @ subsampled.T
        powers, signs = self._covariance.diagonal(), np.sign(self._weights)
        loudest = powers.argmax()
        opposed = signs * signs[loudest] * self._covariance[loudest] < _OPPOSITE_PHASE * np.sqrt(
            powers * powers[loudest]
        )
        if opposed.any():
            self._weights[opposed] *= -1
            self._weights *= np.sign(self._weights[0])
        return np.asarray(frames @ self._weights)

    def finish(self) -> Samples:
        held, self._held = self._held, self._held[:0]
        return held @ self._weights


class Resampler:
    """A resampler converts one stream to 16 kHz mono. It holds a few samples back until `finish` is called."""

    def __init__(self, rate: float) -> None:
        self._rate, self._mixer = rate, _Mixer(rate, 1)
        self._stream = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1, "float32")

    def convert(self, frames: NDArray[np.float32]) -> Samples:
        """Takes a chunk with one column for each channel, and returns the samples that are ready."""
        if not len(frames):
            return np.zeros(0, np.float32)
        if frames.shape[1] == self._mixer.channels:
            return self._resample(self._mixer.mix(frames))
        held, self._mixer = self._mixer.finish(), _Mixer(self._rate, frames.shape[1])
        return self._resample(np.concatenate((held, self._mixer.mix(frames))))

    def finish(self) -> Samples:
        """Returns the samples that were held back. Whatever is converted after this starts a new stream."""
        rest = self._resample(self._mixer.finish(), last=True)
        if self._stream is not None:
            self._stream.clear()
        return rest

    def _resample(self, mono: Samples, last: bool = False) -> Samples:
        return mono if self._stream is None else np.asarray(self._stream.resample_chunk(mono, last))
