"""Winsorising: an outlying reward is clipped until a similar one is seen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from banditlab.agents.guards.guard import Guard
from banditlab.agents.learner import Snapshot
from banditlab.agents.memory import History

_FEWEST_ROUNDS = 10  # before this, nothing can be told to be an outlier
_REACH = 4.0  # how far out a lone reward may lie, in ranges of the others
_FEW, _REACH_OF_A_FEW = 4, 500.0


@dataclass
class Outliers(Guard):
    """A prize counts in full the second time. A sentinel such as 999999 must come five times."""

    low: float = math.inf
    high: float = -math.inf
    has_outlier: bool = False
    until_review: int = 0

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        self.until_review -= count
        new = history[-count:].rewards.tolist()
        if self.until_review <= 0 or min(new) < self.low or max(new) > self.high:
            self._review(history.rewards, count)
        if self.has_outlier:
            history = replace(history, limits=(self.low, self.high))
        return self.inner.update(history, count, rng)

    def snapshot(self) -> Snapshot:
        snapshot = self.inner.snapshot()
        if not self.has_outlier:
            return snapshot
        return snapshot._replace(rewards=replace(snapshot.rewards, has_middle=True))  # unclipped

    def refit_soon(self) -> None:
        self.until_review = 0
        self.inner.refit_soon()

    def _review(self, rewards: np.ndarray, count: int) -> None:
        learned = rewards[:-count]
        as_learned = learned.clip(self.low, self.high) if self.has_outlier else learned
        stated = self.config.options.reward_range
        self.low, self.high = stated or winsorising_limits(rewards)
        self.has_outlier = bool(rewards.min() < self.low or rewards.max() > self.high)
        self.until_review = len(rewards) // 4
        if (learned.clip(self.low, self.high) != as_learned).any():
            self.inner.refit_soon()


def winsorising_limits(rewards: np.ndarray) -> tuple[float, float]:
    low, high = float(rewards.min()), float(rewards.max())
    if len(rewards) < _FEWEST_ROUNDS:
        return low, high
    if len(plausible := _without_sentinels(rewards)) < len(rewards):
        return winsorising_limits(plausible)
    next_low, next_high = np.partition(rewards, [1, -2])[[1, -2]].tolist()
    reach = _REACH * (next_high - next_low) or np.inf
    usual_low = low if low >= next_low - reach else next_low
    usual_high = high if high <= next_high + reach else next_high
    if not ((usual_low < rewards) & (rewards < usual_high)).any():
        return usual_low, usual_high  # so that rewards with two values keep just those
    return max(low, next_low - reach), min(high, next_high + reach)


def _without_sentinels(rewards: np.ndarray) -> np.ndarray:
    low, high = np.partition(rewards, [_FEW, -1 - _FEW])[[_FEW, -1 - _FEW]]
    if len(rewards) < 10 * _FEW or low == high:
        return rewards
    reach = _REACH_OF_A_FEW * (high - low)
    return rewards[(low - reach <= rewards) & (rewards <= high + reach)]
