"""This small network tells speech from other pitched sounds, such as dogs, engines and tones.

It only saves work and keeps noise out of voiceprints. No accept rests on it. `fitting.speech_classifier` fits it, and
must be run again if the features change.
"""

from pathlib import Path

import numpy as np

from voicegate.audio.parameters import network_log_odds
from voicegate.audio.spectrum import BANDS, Frames, cosine_transform
from voicegate.audio.units import Vectors

FITTED = Path(__file__).with_name("speech_classifier.npz")
_TRANSFORM = cosine_transform(BANDS, 24)
_DYNAMIC_FEATURES = 6
"""The network also sees how the first six features change: power, pitch, periodicity and three cepstra."""


def frame_features(frames: Frames) -> Vectors:
    """Returns a row for each frame of a block: its pitch and spectral shape, and how these change within the block."""
    power = frames.bands.sum(axis=1, keepdims=True)
    shape = np.log(frames.bands / power + 1e-5) @ _TRANSFORM
    static = np.concatenate((np.log(power), frames.log_pitch[:, None], frames.periodicity[:, None], shape), axis=1)
    dynamic = static[:, :_DYNAMIC_FEATURES]
    steps = np.sqrt(np.abs(dynamic[1:] - dynamic[:-1])).sum(axis=0)
    deviations = np.abs(dynamic - dynamic.sum(axis=0) / len(static))
    # The power itself is left out, so that the result does not depend on the microphone's gain.
    return np.concatenate((static[:, 1:], deviations, np.broadcast_to(steps, dynamic.shape)), axis=1)


def speech_log_odds(features: Vectors) -> Vectors:
    """Returns the log odds that each row of `frame_features` is speech."""
    return network_log_odds(FITTED, features)
