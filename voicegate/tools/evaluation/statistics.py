"""This module computes error rates with their confidence intervals, and fits the tail of strangers' scores."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Scores = NDArray[np.float32]


@dataclass(frozen=True)
class Rate:
    """A rate is a count out of some trials, with its share and that share's confidence interval."""

    count: int
    trials: int
    share: float
    low: float
    high: float
    """`low` and `high` are the ends of the 95% confidence interval, as shares."""

    def __str__(self) -> str:
        if not self.trials:
            return "no trials"
        digits = 2 if self.share < 0.05 else 1
        return f"{self.share:.{digits}%} ({self.count}/{self.trials}; {self.low:.{digits}%} to {self.high:.{digits}%})"


def rate_of(trials: Iterable[tuple[str, bool]]) -> Rate:
    """Returns the rate of true outcomes among (speaker, outcome) pairs.

    One speaker's trials are not independent, so the interval comes from a bootstrap over speakers. A bootstrap alone
    would call no errors in ten trials a certainty, so the interval is widened to cover Wilson's too.
    """
    tallies: dict[str, list[int]] = {}
    for speaker, outcome in trials:
        tally = tallies.setdefault(speaker, [0, 0])
        tally[0] += outcome
        tally[1] += 1
    if not tallies:
        return Rate(0, 0, 0.0, 0.0, 1.0)
    table = np.array(list(tallies.values()))
    count, total = map(int, table.sum(axis=0))
    ends = list(stats.binomtest(count, total).proportion_ci(method="wilson"))
    if len(table) > 1:
        resampled = stats.bootstrap(table.T, _share, n_resamples=2000, paired=True, method="percentile", rng=0)
        ends += resampled.confidence_interval
    return Rate(count, total, count / total, float(min(ends)), float(max(ends)))


def _share(counts: NDArray[np.int_], trials: NDArray[np.int_], axis: int) -> NDArray[np.float64]:
    return np.asarray(counts.sum(axis) / trials.sum(axis))


def error_curve(own: Scores, others: Scores) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the false accept rates and the false reject rates, at every threshold from low to high."""
    thresholds = np.concatenate((np.unique(np.concatenate((own, others))), [np.inf]))
    accepts = 1 - np.searchsorted(np.sort(others), thresholds) / len(others)
    return accepts, np.searchsorted(np.sort(own), thresholds) / len(own)


def equal_error(own: Scores, others: Scores) -> float | None:
    """Returns the equal error rate, or None if either set of scores is empty."""
    if not (len(own) and len(others)):
        return None
    accepts, rejects = error_curve(own, others)
    crossing = np.abs(accepts - rejects).argmin()
    return float(accepts[crossing] + rejects[crossing]) / 2


def fit_tail(scores: Scores) -> tuple[float, float]:
    """Fits an exponential tail, and returns (a, b) such that one score in 10**d passes a + b * d.

    It uses the top 0.25% of the scores, and at least 30. Both were chosen, to stay near the rates that a door is set to
    and still have enough points for a line.
    """
    top = np.sort(scores[np.isfinite(scores)])[::-1][: max(len(scores) // 400, 30)]
    line = stats.linregress(np.log10(len(scores) / (np.arange(len(top)) + 0.5)), top)
    return float(line.intercept), float(line.slope)
