"""The range of rewards that an agent believes in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_FEWEST_ROUNDS = 10  # before this, nothing can be told to be a stray
_REACH = 4.0  # how far out one reward is believed, in ranges of the others
_FEW, _REACH_OF_A_FEW = 4, 500.0


@dataclass
class RewardBounds:
    """A lone reward far beyond all the others is a stray, and is held in until one like it comes.

    So a prize is believed the second time. One as far out as a sentinel such as 999999 must come
    five times.
    """

    low: float
    high: float
    is_two_valued: bool
    has_stray: bool

    @classmethod
    def of(cls, rewards: np.ndarray, stated: tuple[float, float] | None = None) -> Self:
        low, high = stated or (float(rewards.min()), float(rewards.max()))
        if stated or len(rewards) < _FEWEST_ROUNDS:
            return cls(low, high, _are_at_the_ends(rewards, low, high), False)
        if len(plausible := _without_sentinels(rewards)) < len(rewards):
            return replace(cls.of(plausible), has_stray=True)
        next_low, next_high = np.partition(rewards, [1, -2])[[1, -2]].tolist()
        reach = _REACH * (next_high - next_low) or np.inf
        usual_low = low if low >= next_low - reach else next_low
        usual_high = high if high <= next_high + reach else next_high
        has_stray = (usual_low, usual_high) != (low, high)
        if _are_at_the_ends(rewards.clip(usual_low, usual_high), usual_low, usual_high):
            return cls(usual_low, usual_high, True, has_stray)
        return cls(max(low, next_low - reach), min(high, next_high + reach), False, has_stray)

    def admits(self, reward: float) -> bool:
        """Whether `reward` leaves them as they are."""
        if self.is_two_valued:
            return reward in (self.low, self.high)
        return self.low <= reward <= self.high


def _without_sentinels(rewards: np.ndarray) -> np.ndarray:
    low, high = np.partition(rewards, [_FEW, -1 - _FEW])[[_FEW, -1 - _FEW]]
    if len(rewards) < 10 * _FEW or low == high:
        return rewards
    reach = _REACH_OF_A_FEW * (high - low)
    return rewards[(low - reach <= rewards) & (rewards <= high + reach)]


def _are_at_the_ends(rewards: np.ndarray, low: float, high: float) -> bool:
    return low < high and bool(((rewards == low) | (rewards == high)).all())
