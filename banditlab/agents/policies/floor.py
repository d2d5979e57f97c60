"""The least chance that each arm keeps, whatever the policy thinks of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.policies.choices import evenly
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.agents.rewards import RewardSummary


class FloorConfig(NamedTuple):
    warmup: int
    quota: float
    """The option `forced_exploration`."""
    retries: float

    def under(self, policy: Policy, rewards: RewardSummary, doubts: np.ndarray) -> Policy:
        """`doubts` has each arm's chance of being better than it seems, less its share of play."""
        plays, least = rewards.plays, self.retries * np.maximum(doubts, 0)
        if self.quota and not rewards.is_two_valued:  # with two values, no prize can be hiding
            owed = self.quota * math.sqrt(mean := plays.sum() / len(plays))
            # Twice the rate at which the quotas grow. Certainty would overshoot on late feedback.
            least = np.maximum(least, min(1.0, owed / (mean or 1)) * evenly(plays < owed))
        least /= max(least.sum(), 1)
        if plays.min() < max(self.warmup, 1):
            return Floor(policy, least, (plays, self.warmup))
        return Floor(policy, least) if least.any() else policy


@dataclass(frozen=True)
class Floor(Policy):
    """Each allowed arm is played with its `least` chance, and the rest is left to `inner`."""

    inner: Policy
    least: np.ndarray
    warming_up: tuple[np.ndarray, int] | None = None
    """While any arm lacks its first plays: how many each has had, and how many it should have."""

    @property
    def is_steady(self) -> bool:  # type: ignore[override]
        return self.inner.is_steady

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        own, offered = self._shares(allowed)
        rest = (1 - own.sum(axis=1, keepdims=True)).clip(0)
        return own + rest * self.inner.probabilities(posterior, offered)

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray, luck: np.ndarray) -> np.ndarray:
        own, offered = self._shares(allowed)
        forced, count = _forced(own, luck)
        if count == len(forced):
            return forced
        chosen = self.inner.choose(posterior, offered, luck)
        return np.where(forced < 0, chosen, forced) if count else chosen

    def rank(self, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
        first = super().rank(posterior, 1, allowed)
        return first + self.inner.rank(
            posterior, k - 1, allowed & (np.arange(len(allowed)) != first)
        )

    def rankings(
        self, posterior: PosteriorAt, k: int, allowed: np.ndarray, count: int
    ) -> np.ndarray:
        found = self.inner.rankings(posterior, k, allowed, count)
        own, luck = self._shares(allowed[None])[0], posterior.rng.random((count, 1))
        for ranking, arm in zip(found, _forced(np.tile(own, (count, 1)), luck)[0], strict=True):
            if arm >= 0:
                ranking[:] = [arm, *ranking[ranking != arm][: k - 1]]
        return found

    def _shares(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance that each arm gets here, and the arms that are offered to `inner`.

        New arms share all the requests, unless others are past their warm-up. Then each gets half
        of an even share and no more, since optimism would give it all until its feedback came.
        """
        if self.warming_up is None:
            return self.least * allowed, allowed
        plays, warmup = self.warming_up
        new = allowed & (plays < max(warmup, 1))
        is_late = (allowed & ~new & (plays > warmup)).any(axis=1, keepdims=True)
        first = np.where(is_late, new * evenly(allowed) / 2, evenly(new) * bool(warmup))
        offered = allowed & ~(is_late & new)
        return first + (1 - first.sum(axis=1, keepdims=True)).clip(
            0
        ) * self.least * offered, offered


@kernel
def _forced(chances: np.ndarray, luck: np.ndarray) -> tuple[np.ndarray, int]:
    """An arm for each row, or -1 with the chance that is left; and how many are arms."""
    arms, count = np.full(len(chances), -1), 0
    for row in range(len(chances)):
        point = luck[row, 0]
        for arm in range(chances.shape[1]):
            point -= chances[row, arm]
            if point < 0:
                arms[row], count = arm, count + 1
                break
    return arms, count
