"""Turns similarity into a score of s, which one stranger in 10**s reaches against one member.

Strangers at a door share an age, a language, a room and a microphone with its members, and a front end takes some of
that for identity. So the similarity that strangers reach is foretold for each comparison, from its traits.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from voicegate.audio.units import Vectors

Traits: TypeAlias = dict[str, Vectors]
"""Each broadcasts to looks by codebooks."""

FITTED = Path(__file__).with_name("calibration.json")
PAR = 3.0
"""The score of a similarity that just meets its handicap."""
_KNEE = 3.7  # about as rare as the measured strangers can show
_HEAVIER_TAIL = 1.6  # beyond it lie the few people who truly sound alike
_TELLING_OTHERS = 3  # the other members it takes for the door's own voices to count in full


@dataclass(frozen=True)
class Calibration:
    """`scripts/calibrate.py` fits it."""

    alone: Mapping[str, float]
    """The weight of each trait at a door of one. It is cautious: nothing shows how alike that door's people are."""
    among: Mapping[str, float]
    """The same where other members do show it."""
    most_relief: float
    """Members who are unlike each other may just come from different populations, so they lower the handicap by at
    most this."""
    per_decade: float
    confusable: float
    """The likeness of two enrolments from which one of the people may come near to passing as the other."""

    @classmethod
    def shipped(cls, frontend: str) -> Self:
        return cls(**json.loads(FITTED.read_text())[frontend])

    def handicaps(self, traits: Traits, others: int) -> Vectors:
        """The similarity that one stranger in 10**PAR reaches."""
        alone = _weigh(self.alone, traits)
        if not others:
            return alone
        trust = min(others / _TELLING_OTHERS, 1)
        shown = (1 - trust) * alone + trust * _weigh(self.among, traits)
        return np.asarray(np.maximum(shown, alone - self.most_relief))

    def scores(self, excess: Vectors) -> Vectors:
        """`excess` is similarity less handicap."""
        straight = PAR + excess / self.per_decade
        return np.asarray(np.minimum(straight, _KNEE + (straight - _KNEE) / _HEAVIER_TAIL), np.float32)


def _weigh(weights: Mapping[str, float], traits: Traits) -> Vectors:
    return np.asarray(sum(weight * (1 if name == "constant" else traits[name]) for name, weight in weights.items()))
