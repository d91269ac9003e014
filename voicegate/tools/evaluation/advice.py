"""Recommends a threshold, and fits a calibration, from a site's own scores.

Thin data may tighten the gate, and never loosens it.
"""

import math
from dataclasses import dataclass

import numpy as np

from voicegate.decision.rules import LOWEST_THRESHOLD
from voicegate.errors import VoicegateError
from voicegate.recognition.voice.calibration import SCORE_AT_OFFSET, Calibration
from voicegate.tools.evaluation.statistics import Scores, fit_tail

ERRORS_NEEDED = 3
"""A rate is supported once the data would hold this many false accepts at it."""
ATTEMPTS_PER_PAIR = 5
"""More attempts by the same person at the same member say little that is new."""
LEAST_PAIRS = 20


@dataclass(frozen=True)
class Advice:
    """The threshold that a site's recordings call for."""

    threshold: float | None
    """None: let false_accept_rate set it."""
    supported_rate: float
    """The lowest rate that this much data can show."""


def advise(others: Scores, pairs: int, members: int, rate: float, calibrated: float) -> Advice:
    """`others` holds each attempt's highest score against each other person, from `pairs` pairs of people.

    `calibrated` is the threshold that the model's calibration gives for this rate.
    """
    others = np.sort(others[np.isfinite(others)])[::-1]
    trials = min(len(others), ATTEMPTS_PER_PAIR * pairs)
    supported = min(ERRORS_NEEDED * members / max(trials, 1), 1.0)
    allowed = math.floor(len(others) * rate / members)
    needed = float(others[allowed]) + 1e-3 if len(others) else -math.inf
    if supported > rate:
        return Advice(_round_up(needed) if needed > calibrated else None, supported)
    intercept, slope = fit_tail(others)
    threshold = max(needed, intercept + slope * math.log10(members / rate), LOWEST_THRESHOLD + 1e-3)
    return Advice(_round_up(threshold), supported)


def fit_calibration(others: Scores, pairs: int) -> Calibration:
    """Fits a model that has no bundle, on each attempt's highest similarity to each other person.

    The tail of so little data is extrapolated, so the offset is raised until the highest of all is as rare as it seems.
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
    return Calibration.linear(max(intercept + slope * SCORE_AT_OFFSET, highest), slope)


def _round_up(threshold: float) -> float:
    return math.ceil(threshold * 1000) / 1000
