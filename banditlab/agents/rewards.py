"""What an agent knows of its rewards, apart from their contexts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from banditlab.agents.kernels.compiling import kernel


@dataclass(frozen=True)
class RewardSummary:
    moments: np.ndarray
    """3 × arms: each arm's plays, mean, and summed squared deviations."""
    low: float
    high: float
    has_middle: bool = False
    """Whether any reward lay strictly between those two."""
    mean: float = 0.0
    scale: float = 0.0
    """The largest standard deviation so far; 0 until two rewards differ.

    It and `mean` weight the arms equally. Weighted by plays, the deviation would shrink to nothing
    for an agent that is stuck on a safe arm.
    """

    @classmethod
    def empty(cls, arms: int, stated: tuple[float, float] | None = None) -> "RewardSummary":
        return cls(np.zeros((3, arms)), *(stated or (math.inf, -math.inf)))

    @property
    def plays(self) -> np.ndarray:
        return self.moments[0]

    @property
    def is_two_valued(self) -> bool:
        return self.low < self.high and not self.has_middle

    @property
    def bounds(self) -> tuple[float, float] | None:
        """Where a mean must lie: between the two values, or above 0 if that is the least."""
        if self.is_two_valued:
            return self.low, self.high
        return (0.0, 1e4 * self.high) if self.low == 0 < self.high else None

    def added(self, arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray) -> "RewardSummary":
        known = self.moments, self.low, self.high, self.has_middle, self.scale
        return RewardSummary(*_added(*known, arms, rewards, weights))

    def succeeded_by(self, recount: "RewardSummary") -> "RewardSummary":
        """`recount`, with as much of this scale as its range of rewards can bear out."""
        if not recount.scale:
            return replace(self, moments=recount.moments, mean=recount.mean)
        borne_out = min(self.scale, (recount.high - recount.low) / 2)
        return replace(recount, scale=max(recount.scale, borne_out))


@kernel
def _added(
    moments: np.ndarray,
    low: float,
    high: float,
    has_middle: bool,
    scale: float,
    arms: np.ndarray,
    rewards: np.ndarray,
    weights: np.ndarray,
) -> Any:
    """By Welford's method. Equal rewards give a deviation of exactly 0."""
    moments = moments.copy()
    plays, means, squares = moments[0], moments[1], moments[2]
    for i in range(len(arms)):
        arm, reward, weight = arms[i], rewards[i], weights[i]
        if not plays[arm]:
            means[arm] = reward
        plays[arm] += weight
        gap = reward - means[arm]
        means[arm] += gap * weight / plays[arm]
        squares[arm] += weight * gap * (reward - means[arm])
        has_middle = has_middle or (low < high and reward != low and reward != high)
        low, high = min(low, reward), max(high, reward)
    first, played, total, squared = means[arms[0]], 0, 0.0, 0.0
    for arm in range(len(plays)):
        if plays[arm]:
            gap = means[arm] - first
            played, total = played + 1, total + gap
            squared += gap * gap + squares[arm] / plays[arm]
    deviation = math.sqrt(max(squared / played - (total / played) ** 2, 0.0))
    return moments, low, high, has_middle, first + total / played, max(scale, deviation)
