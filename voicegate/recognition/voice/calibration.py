"""Turns a model's similarity into a score. A score of s is reached by one stranger in 10**s, against one member.

Strangers at a door share an age, a language, a room and a microphone with its members, and a model takes some of that
for identity. So an offset is first taken off each similarity: the similarity that strangers are expected to reach in
that very comparison. It is a weighted sum of quality measures of the enrolment, the attempt and the door.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from voicegate.audio.units import Vectors

Quality: TypeAlias = dict[str, Vectors]
"""Quality measures by name. Each broadcasts to an array of looks by codebooks."""

SCORE_AT_OFFSET = 3.0
"""The score of a similarity that equals its offset. It is the default rate of 1 in 1,000, where the fit is made."""
_KNEE = 4.5
"""The threshold of a door of 30, which is as far as the fitting sets can show how rare strangers are."""
_HEAVIER_TAIL = 1.6
"""Above the knee, scores grow this much more slowly. It is a margin, set by hand, for the few who truly sound alike."""
_FULL_COHORT = 3
"""The other members that it takes for the `among` weights to count in full. They are fitted at doors of four."""
_LARGEST_COHORT = 29
"""The fitting sets show nothing of larger doors, so a larger cohort gives no further relief."""


@dataclass(frozen=True)
class Calibration:
    """One model's map from similarity to score. `fitting.calibrate` fits the shipped ones, and `tune` any other."""

    alone: Mapping[str, float]
    """The weight of each quality measure at a door of one, where nothing shows how alike that door's people are."""
    among: Mapping[str, float]
    """The same where the other members serve as a cohort."""
    most_relief: float
    """The most by which the cohort may lower the offset. Members who are unlike each other may just come from
    different populations, and the strangers may all be like one of them."""
    slope: float
    """The rise in similarity that makes a stranger ten times rarer, and so adds 1 to the score."""
    confusable: float
    """The similarity of two enrolments from which one of the people may come near to passing as the other."""
    is_fitted: bool = True
    """False for `UNFITTED` alone. A gate refuses to decide with that."""
    size_relief: float = 0.0
    """How much lower the offset is at a door with ten times the members. A larger cohort shows more surely how alike
    the door's people are, so less margin is needed."""

    @classmethod
    def linear(cls, offset: float, slope: float) -> Self:
        """A calibration that uses no quality measures."""
        return cls({"constant": offset}, {"constant": offset}, 0.0, slope, offset)

    def offsets(self, quality: Quality, others: int) -> Vectors:
        """The similarity that one stranger in 10**SCORE_AT_OFFSET reaches, at a door with so many other members."""
        alone = _weighted_sum(self.alone, quality)
        if not others:
            return alone
        trust = min(others / _FULL_COHORT, 1)
        with_cohort = (1 - trust) * alone + trust * _weighted_sum(self.among, quality)
        growth = (min(max(others, _FULL_COHORT), _LARGEST_COHORT) + 1) / (_FULL_COHORT + 1)
        return np.asarray(np.maximum(with_cohort, alone - self.most_relief) - self.size_relief * math.log10(growth))

    def scores(self, excess: Vectors) -> Vectors:
        """`excess` is the similarity less its offset."""
        return _with_heavier_tail(SCORE_AT_OFFSET + excess / self.slope)


def fused_scores(weights: Mapping[str, float], measures: Quality) -> Vectors:
    """Joins a model's score with the gain of a member's own digits and some quality measures. The result is a score."""
    return _with_heavier_tail(_weighted_sum(weights, measures))


UNFITTED = Calibration({"constant": 0.6}, {"constant": 0.6}, 0.0, 0.06, 0.6, is_fitted=False)
"""Figures that are typical of cosines between embeddings. They let `evaluate` rank the scores of an untuned model."""


def _with_heavier_tail(scores: Vectors) -> Vectors:
    return np.asarray(np.minimum(scores, _KNEE + (scores - _KNEE) / _HEAVIER_TAIL), np.float32)


def _weighted_sum(weights: Mapping[str, float], quality: Quality) -> Vectors:
    return np.asarray(sum(weight * (1 if name == "constant" else quality[name]) for name, weight in weights.items()))
