"""This module subtracts the echo of a known sound, by weighted least squares in each frequency bin.

A prompt lasts three seconds and people talk over it. Speex's canceller learns too slowly for that, and WebRTC's damages
the voice that is to be scored; `benchmarks.challenge --only cancellers` compares the three.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicegate.audio.units import SAMPLE_RATE, Samples

# These values were chosen, not measured one by one. The benchmark above measures the canceller as a whole.
FRAME = 400
"""The samples from one frame to the next, which make 25 ms. Each analysis window spans two frames."""
_TAPS = 10
"""The length of the echo path in frames. It models a quarter of a second of the room."""
_DECAY = 25.0
"""How fast an echo's power is expected to die away, in nepers a second. It sets the prior on the later taps."""
_WINDOW = np.sin(np.pi * (np.arange(2 * FRAME) + 0.5) / (2 * FRAME)).astype(np.float32)
_BIN_SMOOTHING = np.full(9, 0.3 / 9, np.float32)
"""This kernel averages the residual over neighbouring frequency bins, which steadies the weights."""


class EchoCanceller:
    """A canceller learns the echo path for one prompt. The caller must have removed the bulk of the delay."""

    def __init__(self) -> None:
        bins, ages = FRAME + 1, np.arange(_TAPS)[::-1] * FRAME / SAMPLE_RATE
        self._last_input = np.zeros((2, FRAME), np.float32)
        self._last_output: Samples = np.zeros((1, FRAME), np.float32)
        self._past = np.zeros((bins, _TAPS - 1), np.complex64)
        self._covariance = np.tile(np.diag(np.exp(_DECAY * ages)), (bins, 1, 1)).astype(np.complex64)
        self._correlation = np.zeros((bins, _TAPS, 1), np.complex64)
        self._echo_path = self._correlation.copy()

    def cancel(self, heard: Samples, played: Samples) -> Samples:
        """Takes whole frames, and returns `heard` without the echo of `played`, one frame late."""
        if not len(heard):
            return heard
        both = np.concatenate((self._last_input, [heard, played]), axis=1)
        self._last_input = both[:, -FRAME:]
        spectra = np.fft.rfft(sliding_window_view(both, 2 * FRAME, 1)[:, ::FRAME] * _WINDOW).transpose(0, 2, 1)
        observed, past = spectra[0][..., None], np.concatenate((self._past, spectra[1]), axis=1)
        self._past, taps = past[:, 1 - _TAPS :], sliding_window_view(past, _TAPS, 1)

        # A large residual means that someone is speaking, which says little about the echo, so it gets less weight.
        residual = np.abs(observed - taps @ self._echo_path) ** 2
        around = np.convolve(residual.mean(axis=(1, 2)), _BIN_SMOOTHING, "same")[:, None, None]
        weighted = (taps.conj() / (residual + around + 0.003 * np.abs(observed) ** 2 + 1e-5)).transpose(0, 2, 1)
        self._covariance += weighted @ taps
        self._correlation += weighted @ observed
        before, self._echo_path = (
            self._echo_path,
            np.linalg.solve(self._covariance, self._correlation).astype(np.complex64),
        )

        # The old and the new path are averaged, because the new one is partly fitted to the speech that should remain.
        frames = np.fft.irfft((observed - taps @ (before + self._echo_path) / 2)[..., 0].T) * _WINDOW
        tails = np.concatenate((self._last_output, frames[:, FRAME:]), dtype=np.float32)
        self._last_output = tails[-1:]
        return np.asarray((frames[:, :FRAME] + tails[:-1]).ravel(), np.float32)
