"""Tells a talking voice from other pitched sounds, such as dogs, engines and tones.

It only spares work and keeps noise out of voiceprints. No accept rests on it.
"""

from pathlib import Path

import numpy as np

from voicegate.audio.parameters import load_parameters
from voicegate.audio.spectrum import BANDS, Frames, cosine_transform
from voicegate.audio.units import Vectors

FITTED = Path(__file__).with_name("speech_classifier.npz")
_TRANSFORM = cosine_transform(BANDS, 24)
_MOVING = 6


def describe(frames: Frames) -> Vectors:
    """For each frame of a block: its spectral shape and pitch, and how these move within the block."""
    power = frames.bands.sum(axis=1, keepdims=True)
    shape = np.log(frames.bands / power + 1e-5) @ _TRANSFORM
    each = np.concatenate((np.log(power), frames.log_pitch[:, None], frames.periodicity[:, None], shape), axis=1)
    moving = each[:, :_MOVING]
    steps = np.sqrt(np.abs(moving[1:] - moving[:-1])).sum(axis=0)
    return np.concatenate((each[:, 1:], np.abs(moving - moving.sum(axis=0) / len(each)), 0 * moving + steps), axis=1)


def speech_log_odds(descriptions: Vectors) -> Vectors:
    net = load_parameters(FITTED)
    hidden = np.maximum(descriptions @ net["hidden"] + net["hidden_bias"], 0)
    return np.asarray(hidden @ net["output"] + net["output_bias"])
