"""Intervals that hold where rewards are rare or weights are heavy.

A t interval fails there, since the rows that would widen it are the ones that a log tends to lack.
So each end is worked out with one imagined row added, which has a typical weight and the most
extreme reward. Fay and Feuer (1997) do the like for weighted counts.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, stdtrit

from banditlab.offline.estimators import Estimate
from banditlab.offline.samples import effective_count

MISS, _ROUNDING = 0.05, 1e-12
_MIXTURE = 1 / 400  # ρ² of the confidence sequence, which is then tightest near 3,000 rows


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Intervals:
    ends: np.ndarray
    """The lowest and the highest reward."""
    sequential: bool
    miss: float = MISS
    """The chance that an interval misses."""

    @classmethod
    def of(cls, rewards: np.ndarray, sequential: bool) -> Self:
        """Rewards that never differ are taken to reach 0 and 1."""
        low, high = rewards.min(), rewards.max()
        return cls(np.array([low, high] if low < high else [min(low, 0), max(high, 1)]), sequential)

    def among(self, comparisons: int) -> Self:
        """So that all of them hold together (Bonferroni)."""
        return replace(self, miss=self.miss / max(comparisons, 1))

    def value(self, policy: Estimate) -> Interval:
        nothing = Estimate(policy.sample, 0.0, np.zeros(1), np.zeros(1), 0.0)
        return _within(self._difference(policy, nothing), *self.ends)

    def lift(self, a: Estimate, b: Estimate) -> Interval:
        """Of `a` less `b`, paired by row."""
        return _within(self._difference(a, b), -np.ptp(self.ends), np.ptp(self.ends))

    def _difference(self, a: Estimate, b: Estimate) -> Interval:
        sample, ends, terms = a.sample, self.ends, a.terms - b.terms
        variance = sample.variance(terms)
        # Folds that train on each other at most double it.
        variance += min(variance, a.instability + b.instability)
        weights = (a.weights - b.weights) * (np.abs(a.weights - b.weights) > _ROUNDING)
        pulls = weights * sample.shares
        typical = np.array([_typical(pulls.clip(min=0)), -_typical(-pulls.clip(max=0))])
        imagined = np.outer(typical, ends - a.baseline) * np.sqrt(sample.design_effect(terms))
        shifts = np.array([min(imagined.min(), 0), max(imagined.max(), 0)])
        unseen = a.unseen * (ends - a.baseline) - b.unseen * (ends[::-1] - b.baseline)
        sizes = sample.by_unit(np.abs(pulls) if pulls.any() else sample.shares)
        count = effective_count(sizes)
        if sample.units is not None:  # a unit's variance grows as the square of its size
            count = min(count, effective_count(sample.by_unit(sample.shares) ** 2))
        reach = stdtrit(max(count - 1, 1), 1 - self._tail(len(sample))) * np.sqrt(
            variance + shifts**2
        )
        beyond = [min(unseen[0], 0) - reach[0], max(unseen[1], 0) + reach[1]]
        found = np.array([a.value - b.value, *(sample.mean(terms) + shifts + beyond)])
        return Interval(*np.where(np.abs(found) < _ROUNDING * np.ptp(ends), 0.0, found).tolist())

    def _tail(self, rows: int) -> float:
        return sequential_tail(rows, self.miss) if self.sequential else self.miss / 2


def sequential_tail(rows: float, miss: float) -> float:
    """The chance beyond each end at one look, for an interval that is to hold at every look.

    It follows the asymptotic confidence sequence of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas
    (2021, arXiv:2103.06476), Theorem 2.2.
    """
    time = rows * _MIXTURE
    tail = ndtr(-np.sqrt((1 + 1 / time) * (np.log1p(time) - 2 * np.log(miss))))
    return max(float(tail), 1e-15)


def _typical(weights: np.ndarray) -> float:
    """The mean weight, each counted by its size."""
    return float(weights @ weights / weights.sum()) if weights.any() else 0.0


def _within(found: Interval, least: float, most: float) -> Interval:
    """It is cut to what is possible, and stretched to hold the estimate itself."""
    low, high = np.clip([found.low, found.high], least, most)
    return Interval(
        found.value, float(np.fmin(low, found.value)), float(np.fmax(high, found.value))
    )
