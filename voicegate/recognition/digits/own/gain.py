"""This module measures how much some digits sound like a member's own.

Distortion alone says more about the room and the noise than about the voice. So it is set against the distortion of
the same frames under a background codebook of many people's speech. The difference is called the gain.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voicegate.audio.parameters import load_parameters
from voicegate.audio.units import Vectors
from voicegate.recognition.digits.own.codebook import ECHO_SHARE, DigitCodebooks, distortion
from voicegate.recognition.digits.own.features import FITTED, Conditions
from voicegate.recognition.digits.own.search import AlignedDigit, Trellis

LEAST_GAIN = -0.1
"""With less gain, digits do not count as the member's. Nearly all members' answers in a noisy hall have more."""
_LOUD = 0.9
"""A microphone's frequency response is estimated from this quantile of each band's power, since noise least affects
the loudest sounds."""


class Gains(NamedTuple):
    """These are the gains of an alignment. Someone else who says the same words nearly always has less than 0."""

    by_word: Vectors
    mean: float
    """Each frame counts by how well it can be heard."""


@functools.cache
def _background_levels() -> Vectors:
    return np.asarray(np.quantile(load_parameters(FITTED)["background"][:, 1], _LOUD, axis=0), np.float32)


def _background(codebooks: DigitCodebooks, conditions: Conditions) -> Vectors:
    """The features of the background codebook, as if recorded through the member's microphone.

    Otherwise an unusual microphone would add to the gain of every stranger at that door.
    """
    response = np.quantile(codebooks.states, _LOUD, axis=(0, 1)).astype(np.float32) - _background_levels()
    powers = np.exp(load_parameters(FITTED)["background"] + response)
    # A codeword has three spectra: of a frame, and of those before and after it that give its deltas.
    powers[:, 1:] += ECHO_SHARE * (powers[:, :-1] / 2 - powers[:, 1:])
    before, at, after = np.moveaxis(conditions.noisy_cepstra(powers), 1, 0)
    return np.concatenate((at, after - before), axis=1)


def gains_of(
    codebooks: DigitCodebooks, powers: Vectors, conditions: Conditions, words: Sequence[AlignedDigit]
) -> Gains:
    """Measures the words of an alignment. `powers` are those of the whole recording."""
    at = np.concatenate([np.arange(word.start, word.end) for word in words])
    frames, codewords = conditions.frames(powers)[at], codebooks.codewords(conditions)
    aligned = np.concatenate([codewords[word.digit, word.states] for word in words])
    own = distortion(frames - aligned, np.zeros_like(frames[0]))
    gains = distortion(frames, _background(codebooks, conditions)).min(axis=1) - own
    weights, starts = conditions.audibility(powers[at]), np.searchsorted(at, [word.start for word in words])
    by_word = np.add.reduceat(weights * gains, starts) / np.add.reduceat(weights, starts)
    return Gains(by_word.astype(np.float32), float(weights @ gains / weights.sum()))


class SaidDigits:
    """This is a recording that is known to hold a string of digits."""

    def __init__(self, digits: str, powers: Vectors, conditions: Conditions | None = None) -> None:
        self.digits, self.powers, self.conditions = digits, powers, conditions or Conditions.of(powers)
        self.frames = self.conditions.frames(powers)

    def aligned(self, codebooks: DigitCodebooks) -> list[AlignedDigit]:
        """Finds where each digit lies. The list is empty if the recording is too short for them."""
        trellis = Trellis.for_string(self.digits, DigitCodebooks.stacked([codebooks]), self.conditions)
        return trellis.advance(self.frames).words()

    def gain(self, codebooks: DigitCodebooks) -> float:
        """The mean gain of its digits."""
        words = self.aligned(codebooks)
        return gains_of(codebooks, self.powers, self.conditions, words).mean if words else -np.inf
