"""What an agent learns about rewards apart from their contexts."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class RewardScale:
    """All in reward units."""

    saved = ("origin", "unit", "noise", "novel_noise")

    origin: float
    unit: float
    noise: float
    """The typical error of a prediction, with the arms weighted equally."""
    novel_noise: np.ndarray
    """Each arm's typical error on contexts unlike those in which it had been played."""


class RewardMoments:
    """Each arm's count, mean and variance, by Welford's method."""

    saved = ("counts", "means", "squares", "lowest", "highest")

    def __init__(self, arms: int) -> None:
        self.counts, self.means, self.squares = np.zeros((3, arms))
        self.lowest, self.highest = math.inf, -math.inf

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


class Errors:
    """Each arm's squared prediction errors: plain, and weighted by how novel the context was.

    Exploration is about novel contexts. Judged by the plain mean, an arm that is predictable
    where it is played would look predictable everywhere, and never be tried anywhere else.
    """

    saved = ("plays", "surprise", "novelty", "novel_surprise")

    def __init__(self, arms: int) -> None:
        self.plays, self.surprise, self.novelty, self.novel_surprise = (
            np.zeros(arms) for _ in range(4)
        )

    def add(self, arm: int, surprise: float, novelty: float) -> None:
        self.plays[arm] += 1
        self.surprise[arm] += surprise
        self.novelty[arm] += novelty
        self.novel_surprise[arm] += novelty * surprise

    def recount(self, arms: np.ndarray, surprises: np.ndarray, novelties: np.ndarray) -> None:
        self.plays, self.surprise, self.novelty, self.novel_surprise = (
            np.bincount(arms, weights, minlength=len(self.plays)).astype(float)
            for weights in (np.ones(len(arms)), surprises, novelties, novelties * surprises)
        )

    def scale(self, origin: float, unit: float, doubt: float) -> RewardScale:
        """Each arm starts with `doubt` imagined errors of one unit, so few plays settle nothing."""
        imagined = doubt * unit**2
        variances = (imagined + self.surprise) / (doubt + self.plays)
        novel_noise = np.sqrt((imagined + self.novel_surprise) / (doubt + self.novelty))
        return RewardScale(origin, unit, math.sqrt(variances.sum() / len(variances)), novel_noise)
