"""What an agent learns about rewards apart from their contexts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from banditlab.agents.models.values import RewardScale


@dataclass
class RewardMoments:
    """Each arm's count, mean and variance, by Welford's method."""

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    lowest: float
    highest: float

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(np.zeros(arms), np.zeros(arms), np.zeros(arms), math.inf, -math.inf)

    def add(self, arm: int, reward: float) -> bool:
        """Count a reward, and say whether it lies outside the range seen so far."""
        self.counts[arm] += 1
        gap = reward - self.means[arm]
        self.means[arm] += gap / self.counts[arm]
        self.squares[arm] += gap * (reward - self.means[arm])
        if self.lowest <= reward <= self.highest:
            return False
        self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)
        return True

    def under_uniform_play(self) -> tuple[float, float]:
        """The rewards' mean and deviation with each played arm weighted equally.

        Weighted by plays, the deviation would shrink to nothing for an agent stuck on a safe arm.
        """
        if not self.lowest < self.highest:
            return (self.lowest if self.counts.any() else 0.0), 0.0
        played = self.counts > 0
        means, arms = self.means[played], np.count_nonzero(played)
        origin = means.sum() / arms
        variances = self.squares[played] / self.counts[played] + (means - origin) ** 2
        return float(origin), math.sqrt(variances.sum() / arms)

    def means_and_errors(self) -> tuple[np.ndarray, np.ndarray]:
        origin, deviation = self.under_uniform_play()
        errors = np.sqrt(self.squares + (deviation or 1.0) ** 2) / (self.counts + 1)
        return np.where(self.counts > 0, self.means, origin), errors


@dataclass
class PredictionErrors:
    """Each arm's squared prediction errors: plain, and weighted by the context's leverage.

    Exploration is about novel contexts. Judged by the plain mean, an arm that is predictable
    where it is played would look predictable everywhere, and never be tried anywhere else.
    """

    plays: np.ndarray
    squares: np.ndarray
    leverages: np.ndarray
    leveraged_squares: np.ndarray

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(*(np.zeros(arms) for _ in range(4)))

    def add(self, arm: int, squared_error: float, leverage: float) -> None:
        self.plays[arm] += 1
        self.squares[arm] += squared_error
        self.leverages[arm] += leverage
        self.leveraged_squares[arm] += leverage * squared_error

    def recount(self, arms: np.ndarray, squared_errors: np.ndarray, leverages: np.ndarray) -> None:
        def by_arm(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(arms, values, minlength=len(self.plays)).astype(float)

        self.plays, self.squares = by_arm(None), by_arm(squared_errors)
        self.leverages = by_arm(leverages)
        self.leveraged_squares = by_arm(leverages * squared_errors)

    def scale(self, origin: float, unit: float, prior_count: float) -> RewardScale:
        """Each arm starts with imagined errors of one unit, so that few plays settle nothing."""
        imagined = prior_count * unit**2
        variances = (imagined + self.squares) / (prior_count + self.plays)
        novel_noise = np.sqrt((imagined + self.leveraged_squares) / (prior_count + self.leverages))
        return RewardScale(origin, unit, math.sqrt(variances.sum() / len(variances)), novel_noise)
