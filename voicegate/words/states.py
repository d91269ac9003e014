"""Classifies each encoder frame as quiet, other speech, or the start, middle or end of a digit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voicegate.audio.units import Vectors

QUIET = 0
OTHER_SPEECH = 1
FIRST_DIGIT_STATE = 2
PARTS_PER_DIGIT = 3
STATE_COUNT = FIRST_DIGIT_STATE + 10 * PARTS_PER_DIGIT

SHIPPED = Path(__file__).with_name("digit_states.npz")


def states_of(digit: str) -> range:
    first = FIRST_DIGIT_STATE + int(digit) * PARTS_PER_DIGIT
    return range(first, first + PARTS_PER_DIGIT)


def by_digit(probabilities: Vectors) -> Vectors:
    """Each frame's probability of each of the ten digits."""
    shares: Vectors = probabilities[:, FIRST_DIGIT_STATE:].reshape(-1, 10, PARTS_PER_DIGIT).sum(axis=2)
    return shares


@dataclass(frozen=True)
class StateClassifier:
    """A network of one hidden layer, fitted by `scripts.fit_words`."""

    hidden_weights: Vectors
    hidden_bias: Vectors
    output_weights: Vectors
    output_bias: Vectors

    @classmethod
    def load(cls, path: Path = SHIPPED) -> "StateClassifier":
        with np.load(path) as saved:
            return cls(**{name: saved[name].astype(np.float32) for name in cls.__annotations__})

    def hidden(self, frames: Vectors) -> Vectors:
        activations: Vectors = np.maximum(frames @ self.hidden_weights + self.hidden_bias, 0)
        return activations

    def probabilities(self, frames: Vectors) -> Vectors:
        logits = self.hidden(frames) @ self.output_weights + self.output_bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares: Vectors = odds / odds.sum(axis=1, keepdims=True)
        return shares
