"""Recommends a threshold from a site's own scores. Thin data may tighten the gate, and never loosens it."""

import math
from dataclasses import dataclass

import numpy as np

from voicegate.core.rules import HIGHEST_COSINE
from voicegate.errors import VoicegateError
from voicegate.evaluation.statistics import Scores, fit_tail

ERRORS_NEEDED = 3
"""A rate is supported once the data would hold this many false accepts at it."""
ATTEMPTS_PER_PAIR = 5
"""More attempts by the same person at the same member say little that is new."""
LEAST_PAIRS = 20


@dataclass(frozen=True)
class Advice:
    threshold: float | None
    """None: let false_accept_rate set it."""
    supported_rate: float
    """The lowest rate that this much data can show."""


def advise(others: Scores, pairs: int, members: int, rate: float, calibrated: float | None) -> Advice:
    """`others` holds each attempt's highest score against each other person, from `pairs` pairs of people.

    `calibrated` is the shipped threshold for this rate, if the model has one.
    """
    others = np.sort(others[np.isfinite(others)])[::-1]
    trials = min(len(others), ATTEMPTS_PER_PAIR * pairs)
    supported = min(ERRORS_NEEDED * members / max(trials, 1), 1.0)
    allowed = math.floor(len(others) * rate / members)
    needed = float(others[allowed]) + 1e-3 if len(others) else -math.inf
    if calibrated is not None and supported > rate:
        return Advice(_round_up(needed) if needed > calibrated else None, supported)
    if pairs < LEAST_PAIRS or len(others) < 3 * LEAST_PAIRS:
        raise VoicegateError(
            f"{len(others)} trials are too few to tune this model; record at least five people, three attempts each."
        )
    intercept, slope = fit_tail(others)
    threshold = max(needed, intercept + slope * math.log10(members / rate))
    # The gate refuses a threshold that is not on its model's scale, so none is advised.
    if calibrated is None and threshold > HIGHEST_COSINE:
        raise VoicegateError(
            f"No threshold keeps this model to a false accept rate of {rate:g} on these recordings; "
            "raise false_accept_rate, or use the calibrated model."
        )
    lowest = 0 if calibrated is None else HIGHEST_COSINE
    return Advice(_round_up(max(threshold, lowest + 1e-3)), supported)


def _round_up(threshold: float) -> float:
    return math.ceil(threshold * 1000) / 1000
