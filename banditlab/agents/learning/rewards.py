"""What an agent learns about rewards apart from their contexts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np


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

    @classmethod
    def of(cls, played: np.ndarray, rewards: np.ndarray, arms: int) -> Self:
        counts = np.bincount(played, minlength=arms).astype(float)
        means = np.bincount(played, rewards, arms) / counts.clip(1)
        squares = np.bincount(played, (rewards - means[played]) ** 2, arms)
        return cls(counts, means, squares, float(rewards.min()), float(rewards.max()))

    def add(self, arm: int, reward: float) -> bool:
        """Count a reward, and say whether it lies outside the range seen so far."""
        count, mean = self.counts.item(arm) + 1, self.means.item(arm)  # plain floats are quicker
        new_mean = mean + (reward - mean) / count
        self.counts[arm], self.means[arm] = count, new_mean
        self.squares[arm] = self.squares.item(arm) + (reward - mean) * (reward - new_mean)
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
