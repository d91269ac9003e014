"""This module describes frames and codewords alike, by their cepstra and deltas under the noise of one recording.

A codeword is kept as a clean spectrum. The recording's noise is added to it before the two are compared, which is known
as parallel model combination. So a part of a digit that the noise hides counts neither for nor against it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from voicegate.audio.parameters import load_parameters
from voicegate.audio.spectrum import BANDS, HOP, WINDOW, analyse, cosine_transform
from voicegate.audio.units import SAMPLE_RATE, Seconds, Vectors
from voicegate.audio.utterance import Block

FRAME = 2 * HOP
"""The samples from one frame to the next. Stored codebooks count a digit's length in these 20 ms."""
FRAME_SECONDS: Seconds = FRAME / SAMPLE_RATE
DELTA_REACH = 2
"""A delta is the change from this many frames before to as many after."""
FITTED = Path(__file__).with_name("fitted.npz")
"""`fitting.digit_features` writes the whitening and the background codebook here."""

# These were chosen for the share of codes that are read right in `own-digits/arabic`, in quiet and in a noisy hall.
CEPSTRA = 20
_VALLEY_FLOOR = 1e-3
"""Bands are floored 30 dB under their frame's mean, since deeper valleys show the codec and not the speech."""
_LEVEL_FLOOR = 1e-4
"""Anything 40 dB under the speech counts as silence."""
_NOISE_SHARE = 0.4
"""This share of a recording, the quietest, is taken to be its noise."""
_NOISE_MARGIN = 2.0
"""Codewords get this many times the measured noise, because most noise has louder moments."""
_SPEECH_RANGE = 30.0
"""The level of speech is the median of the frames that have at least 1 / this of the highest power."""

_TRANSFORM = cosine_transform(BANDS, CEPSTRA)


def frame_powers(blocks: Sequence[Block], start: int = 0) -> Vectors:
    """The power in each mel band (column) of each frame (row) of consecutive blocks, from the block at `start`."""
    before = blocks[start - 1].samples[HOP - WINDOW :] if start else np.zeros(WINDOW - HOP, np.float32)
    bands = analyse(np.concatenate([before, *(block.samples for block in blocks[start:])])).bands
    return np.asarray((bands[::2] + bands[1::2]) / 2)


def cepstra(powers: Vectors) -> Vectors:
    """Turns the last axis from band powers, relative to the level of speech, into a log power and the cepstra."""
    mean = powers.mean(axis=-1, keepdims=True)
    return np.concatenate((2 * np.log(mean), np.log(powers / mean + _VALLEY_FLOOR) @ _TRANSFORM), axis=-1)


def whitened(features: Vectors) -> Vectors:
    """Scales features so that one person's takes of a digit vary by about 1 in each column."""
    return np.asarray(features @ load_parameters(FITTED)["whitening"])


class Conditions(NamedTuple):
    """These are the level of the speech in one recording, and the spectrum of its noise."""

    level: float
    noise: Vectors
    """The power in each band, relative to `level`."""

    @classmethod
    def of(cls, powers: Vectors) -> Self:
        levels = powers.mean(axis=1)
        ranked = np.sort(levels)
        noise = powers[levels <= ranked[int(_NOISE_SHARE * len(ranked))]].mean(axis=0)
        top = ranked[-min(5, len(ranked))]  # a click is shorter than five frames
        level = float(np.median(ranked[ranked >= min(max(top / _SPEECH_RANGE, 4 * noise.mean()), top)]))
        return cls(level, noise / np.float32(level))

    def frames(self, powers: Vectors) -> Vectors:
        """The features of each of a recording's consecutive frames."""
        static, at = cepstra(powers / np.float32(self.level) + _LEVEL_FLOOR), np.arange(len(powers))
        deltas = static[np.minimum(at + DELTA_REACH, at[-1])] - static[np.maximum(at - DELTA_REACH, 0)]
        return np.concatenate((static, deltas), axis=1)

    def noisy_cepstra(self, clean: Vectors) -> Vectors:
        """The cepstra that clean band powers would have in this recording."""
        return cepstra(clean + (_NOISE_MARGIN * self.noise + _LEVEL_FLOOR))

    def pause(self) -> Vectors:
        """The features of a frame that holds only the noise."""
        static = self.noisy_cepstra(np.zeros(BANDS, np.float32))
        return np.concatenate((static, np.zeros_like(static)))

    def audibility(self, powers: Vectors) -> Vectors:
        """A weight for each frame, from nearly 0 where it is lost in the noise or very soft, to 1 at 10 dB more."""
        least = max(2 * float(self.noise.mean()), 16 * _LEVEL_FLOOR) * self.level
        return np.asarray(np.log10(powers.mean(axis=1) / least).clip(0.02, 1))
