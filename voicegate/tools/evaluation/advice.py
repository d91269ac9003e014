"""This module recommends a threshold, and fits a calibration, from the scores of the owner's own recordings.

With too little data the advice may make the gate stricter, but never less strict.
"""

import math
from dataclasses import dataclass

import numpy as np

from voicegate.decision.rules import LOWEST_THRESHOLD
from voicegate.errors import VoicegateError
from voicegate.recognition.voice.calibration import SCORE_AT_OFFSET, Calibration
from voicegate.tools.evaluation.statistics import Scores, fit_tail

ERRORS_NEEDED = 3
"""The data supports a rate once it would hold this many false accepts at that rate.

This is the statisticians' rule of three: no error in n trials shows a rate below 3/n, with 95% confidence.
"""
ATTEMPTS_PER_PAIR = 5
"""At most this many attempts count for each pair of people. It was chosen, because further ones add little."""
ATTEMPTS_PER_VISIT = 2
"""The false accept rate is for a visit, and the recordings are single attempts."""
LEAST_PAIRS = 20
"""A calibration needs this many ordered pairs of people, which five people give. It was chosen, not measured."""


@dataclass(frozen=True)
class Advice:
    """This is the threshold that the recordings call for, with the lowest rate that they can vouch for."""

    threshold: float | None
    """It is None if no threshold should be set, so that `false_accept_rate` determines it."""
    supported_rate: float
    """This is the lowest false accept rate that so much data can show."""


def advise(others: Scores, pairs: int, members: int, rate: float, calibrated: float) -> Advice:
    """Recommends the threshold at which a door of `members` accepts a share `rate` of strangers' visits.

    `others` holds each attempt's highest score against each other person, from `pairs` pairs of people. `calibrated` is
    the threshold that the model's calibration gives for this rate.
    """
    others, chances = np.sort(others[np.isfinite(others)])[::-1], members * ATTEMPTS_PER_VISIT
    trials = min(len(others), ATTEMPTS_PER_PAIR * pairs)
    supported = min(ERRORS_NEEDED * chances / max(trials, 1), 1.0)
    allowed = math.floor(len(others) * rate / chances)
    needed = float(others[allowed]) + 1e-3 if len(others) else -math.inf
    if supported > rate:
        return Advice(_round_up(needed) if needed > calibrated else None, supported)
    intercept, slope = fit_tail(others)
    threshold = max(needed, intercept + slope * math.log10(chances / rate), LOWEST_THRESHOLD + 1e-3)
    return Advice(_round_up(threshold), supported)


def fit_calibration(others: Scores, pairs: int) -> Calibration:
    """Fits a calibration for a model that has no bundle, on each attempt's highest similarity to each other person.

    The tail of so little data is an extrapolation. To be safe, the offset is raised until the highest similarity in the
    data gets a score no higher than its rarity there warrants.
    """
    others = others[np.isfinite(others)]
    if pairs < LEAST_PAIRS or len(others) < 3 * LEAST_PAIRS:
        raise VoicegateError(
            f"{len(others)} trials are too few to tune this model; record at least five people, three attempts each."
        )
    intercept, slope = fit_tail(others)
    if not slope > 0:
        raise VoicegateError("This model gives every voice the same similarity; correct [voice] model.")
    highest = float(others.max()) + slope * (SCORE_AT_OFFSET - math.log10(2 * len(others)))
    for_an_attempt = max(intercept + slope * SCORE_AT_OFFSET, highest)
    return Calibration.linear(for_an_attempt + slope * math.log10(ATTEMPTS_PER_VISIT), slope)


def _round_up(threshold: float) -> float:
    return math.ceil(threshold * 1000) / 1000
