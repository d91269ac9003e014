"""The two vectors that the `mfcc` front end takes from each usable frame."""

from collections.abc import Sequence

import numpy as np

from voicegate.audio.spectrum import BANDS, cosine_transform
from voicegate.audio.units import Vectors
from voicegate.audio.vad import VOICED, Speech

FLOOR = 10 ** (-25 / 10)
"""Bands are floored this far under the frame's mean: deeper valleys show the codec and the room, not the speaker."""

_CEPSTRA = cosine_transform(BANDS, 30)
_MOVING = 12
_PITCH_CENTRES = np.linspace(np.log(70), np.log(400), 12, dtype=np.float32)
_TYPICAL_LOG_PITCH = 5.05


def describe(blocks: Sequence[Speech]) -> tuple[Vectors, Vectors]:
    """Returns MFCCs with deltas and pitch, for the codebooks, and the input of the learnt projection."""
    bands = np.array([speech.frames.bands for speech in blocks])
    periodicity = np.array([speech.frames.periodicity for speech in blocks])[..., None]
    log_pitch = np.array([speech.frames.log_pitch for speech in blocks])[..., None]
    usable = np.array([speech.usable for speech in blocks])
    voiced = periodicity > VOICED

    power = bands.mean(axis=2, keepdims=True)
    shape = bands / power
    cepstra = np.log(shape + FLOOR) @ _CEPSTRA
    moving = np.concatenate((np.log(power), cepstra[..., :_MOVING]), axis=2)
    frame = np.arange(bands.shape[1])  # deltas stay inside a block, whose neighbours may never have been analysed
    deltas = moving[:, np.minimum(frame + 2, frame[-1])] - moving[:, np.maximum(frame - 2, 0)]

    mfcc = (cepstra, deltas, (log_pitch - _TYPICAL_LOG_PITCH) * voiced, periodicity)
    pitch_bumps = 2 * np.exp(-(((log_pitch - _PITCH_CENTRES) / 0.16) ** 2)) * voiced
    inputs = (shape, deltas / 4, pitch_bumps, 4 * periodicity - 1.5)
    return np.concatenate(mfcc, axis=2)[usable], np.concatenate(inputs, axis=2, dtype=np.float32)[usable]


def compress(inputs: Vectors) -> Vectors:
    """The projection's fixed first stage: band powers become log contrasts."""
    logs = np.log(inputs[:, :BANDS] + 1e-3)
    mean = logs.mean(axis=1, keepdims=True)
    return np.concatenate(((logs - mean) / 1.5, mean + 2, inputs[:, BANDS:]), axis=1)
