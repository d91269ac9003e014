"""Fits a log-likelihood ratio as a weighted sum of measures, by logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from voicegate.audio.units import Vectors

_PRIOR_ODDS = 10**3.5
"""Strangers weigh this much more than members, so that the fit is best where a door sets its threshold."""
_RIDGE = 1e-3

Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)


class Comparisons(NamedTuple):
    """What one population gives the fit. The arrays have a row for each comparison, and a column for each measure."""

    own: Vectors
    """Of members with their own voiceprints."""
    own_weights: Vectors
    others: Vectors
    """Of strangers. Those that are far from passing may be left out, since they would not move the fit."""
    others_count: int
    """With those that were left out."""


def fit_weights(populations: Sequence[Comparisons], bounds: Sequence[Bounds] | None = None) -> Vectors:
    """Returns the weights of all measures but the first, whose weight is 1.

    It fits twice. The second time, the strangers of the populations that did worst count for more.
    """
    weights = _regress(populations, np.ones(len(populations)), bounds)
    sums = [each.others @ [1, *weights] for each in populations]
    high = np.quantile(np.concatenate(sums), 0.99)
    rates = np.array([(own > high).sum() / each.others_count for own, each in zip(sums, populations, strict=True)])
    emphasis = np.sqrt(np.maximum(rates / rates.mean(), 0.5))
    return _regress(populations, emphasis / emphasis.mean(), bounds)


def _regress(populations: Sequence[Comparisons], emphasis: Vectors, bounds: Sequence[Bounds] | None) -> Vectors:
    own, others = (np.concatenate(part) for part in zip(*((it.own, it.others) for it in populations), strict=True))
    odds = [_PRIOR_ODDS * by / it.others_count for it, by in zip(populations, emphasis, strict=True)]
    counts = [it.own_weights / it.own_weights.sum() for it in populations]
    counts = np.concatenate([*counts, np.repeat(odds, [len(it.others) for it in populations])]) / len(populations)
    signs, spread = np.repeat([1, -1], [len(own), len(others)]), own.std(axis=0).astype(float) + 1e-6
    measures = (np.concatenate((own, others)) - own.mean(axis=0)) / spread

    def loss(parameters: Vectors) -> tuple[float, Vectors]:
        scale, constant, weights = parameters[0], parameters[1], parameters[2:]
        sums = measures @ [1, *weights]
        margins = signs * (scale * sums + constant)
        pull = -counts * signs * expit(-margins)
        gradient = [pull @ sums, pull.sum(), *(scale * pull @ measures[:, 1:] + 2 * _RIDGE * weights)]
        return counts @ np.logaddexp(0, -margins) + _RIDGE * weights @ weights, np.array(gradient)

    units = spread[1:] / spread[0]
    limits = np.array(bounds or [UNBOUNDED] * len(units)) * units[:, None]
    found = minimize(loss, [3, 0, *np.zeros(len(units))], jac=True, bounds=[UNBOUNDED, UNBOUNDED, *limits])
    return found.x[2:] / units
