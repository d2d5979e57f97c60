"""Intervals that hold where rewards are rare or weights are heavy.

A t interval fails there, since the rows that would widen it are the ones that a log tends to lack.
So each end is worked out with one imagined row added, which has a typical weight and the most
extreme reward. Fay and Feuer (1997) do the like for weighted counts.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from banditlab.offline.estimators import Estimate, effective_rows, standard_error

MISS, _ROUNDING = 0.05, 1e-12
_NOTHING = Estimate(0.0, np.zeros(1), np.zeros(1), 0.0)


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def reward_ends(rewards: np.ndarray) -> np.ndarray:
    """The lowest and the highest. Rewards that never differ are taken to reach 0 and 1."""
    low, high = rewards.min(), rewards.max()
    return np.array([low, high] if low < high else [min(low, 0), max(high, 1)])


def value_interval(policy: Estimate, ends: np.ndarray) -> Interval:
    return _within(_difference(policy, _NOTHING, ends, MISS), *ends)


def lift_interval(a: Estimate, b: Estimate, ends: np.ndarray, miss: float = MISS) -> Interval:
    """Of `a` less `b`, paired by row."""
    return _within(_difference(a, b, ends, miss), -np.ptp(ends), np.ptp(ends))


def _difference(a: Estimate, b: Estimate, ends: np.ndarray, miss: float) -> Interval:
    terms, weights = a.terms - b.terms, a.weights - b.weights
    variance = standard_error(terms) ** 2
    variance += min(variance, a.instability)  # folds that train on each other at most double it
    typical = np.array([_typical(weights.clip(min=0)), -_typical(-weights.clip(max=0))])
    imagined = np.outer(typical, ends - a.baseline) / len(terms)
    shifts = np.array([min(imagined.min(), 0), max(imagined.max(), 0)])
    unseen = a.unseen * (ends - a.baseline) - b.unseen * (ends[::-1] - b.baseline)
    is_alike = np.abs(weights).max() < _ROUNDING  # then every row tells as much
    rows = len(terms) if is_alike else effective_rows(np.abs(weights))
    quantile = stdtrit(max(rows - 1, 1), 1 - miss / 2)
    reach = quantile * np.sqrt(variance + shifts**2)
    low, high = terms.mean() + shifts + [min(unseen[0], 0) - reach[0], max(unseen[1], 0) + reach[1]]
    found = np.array([a.value - b.value, low, high])
    return Interval(*np.where(np.abs(found) < _ROUNDING * np.ptp(ends), 0.0, found).tolist())


def _typical(weights: np.ndarray) -> float:
    """The mean weight, each counted by its size."""
    return float(weights @ weights / weights.sum()) if weights.any() else 0.0


def _within(found: Interval, least: float, most: float) -> Interval:
    """It is cut to what is possible, and stretched to hold the estimate itself."""
    low, high = np.clip([found.low, found.high], least, most)
    return Interval(
        found.value, float(np.fmin(low, found.value)), float(np.fmax(high, found.value))
    )
