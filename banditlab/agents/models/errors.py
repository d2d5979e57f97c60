"""The noise of a summed model, from the errors of predictions made before each reward was seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass
class RewardScale:
    """All in reward units."""

    origin: float
    unit: float
    noise: float
    """The typical error of a prediction, with the arms weighted equally."""
    novel_noise: np.ndarray
    """Each arm's typical error on contexts unlike those in which it had been played."""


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

    def add(self, arm: int, squared_error: float, leverage: float, count: int = 1) -> None:
        self.plays[arm] += count
        self.squares[arm] += count * squared_error
        self.leverages[arm] += count * leverage
        self.leveraged_squares[arm] += count * leverage * squared_error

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
