"""Playing an arm that has had too few plays, before the policy is asked."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.agents.guards.guard import Guard
from banditlab.agents.learner import Snapshot
from banditlab.agents.policies.choices import any_arm, evenly
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt


class ForcedExploration(Guard):
    """First come `warmup` plays of each arm. Then its quota grows as the root of the rounds.

    A few bad rewards say little about an arm whose prizes are rare, whatever a model thinks.
    """

    needs_robust = False

    def snapshot(self) -> Snapshot:
        snapshot, options = self.inner.snapshot(), self.config.options
        rewards, warmup, rate = snapshot.rewards, options.warmup, options.forced_exploration
        if self.config.has_candidates:  # a row's number means nothing, so none is owed a play
            warmup, rate = 10 * warmup, 0.0
        if rate and rewards.is_two_valued and np.count_nonzero(rewards.moments[2]):
            rate = 0.0  # an arm has paid both values, so no larger prize seems to be hiding
            snapshot = snapshot._replace(posterior=snapshot.posterior.with_unpaid_raised(rewards))
        plays = rewards.plays.tolist()
        quota = rate * math.sqrt(sum(plays) / len(plays))
        if min(plays) >= max(warmup, quota, 1):
            return snapshot
        limits_late_arms = options.robust and not self.config.has_candidates
        forced = Forced(snapshot.policy, rewards.plays, warmup, quota, limits_late_arms)
        return snapshot._replace(policy=forced)


class _Due(NamedTuple):
    chance: np.ndarray
    """Of a forced play, for each row."""
    arms: np.ndarray
    """Those that it may go to."""
    others: np.ndarray
    """Those that are left to the policy."""


@dataclass(frozen=True)
class Forced(Policy):
    inner: Policy
    plays: np.ndarray
    warmup: int
    quota: float
    limits_late_arms: bool
    """Whether an arm that warms up after the others gets only half of an even share of requests."""

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        due = self._due(allowed)
        by_policy = self.inner.probabilities(posterior, due.others)
        return due.chance * evenly(due.arms) + (1 - due.chance) * by_policy

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray | None) -> int:
        due = self._due(np.ones(posterior.arms, bool) if allowed is None else allowed)
        if posterior.rng.random() < due.chance:
            return any_arm(posterior.arms, due.arms, posterior.rng)
        return self.inner.choose(posterior, due.others)

    def rank(self, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
        first = self.choose(posterior, allowed)
        rest = allowed & (np.arange(len(allowed)) != first)
        return [first, *self.inner.rank(posterior, k - 1, rest)]

    def _due(self, allowed: np.ndarray) -> _Due:
        """`allowed` is one mask, or a row of them."""
        plays, warmup = self.plays, self.warmup
        new, behind = allowed & (plays < warmup), allowed & (plays < self.quota)
        has_new = _count(new) > 0
        # Twice the rate at which the quotas grow. Certainty would overshoot on late feedback.
        chance = min(1.0, self.quota / (plays.mean() or 1)) * (_count(behind) > 0)
        due = _Due(np.where(has_new, 1.0, chance), np.where(has_new, new, behind), allowed)
        awaiting = allowed & (plays < max(warmup, 1))
        if not (self.limits_late_arms and awaiting.any()):
            return due
        is_late = (_count(awaiting) > 0) & (_count(allowed & (plays > warmup) & ~awaiting) > 0)
        return _Due(
            np.where(is_late, _count(awaiting) / _count(allowed) / 2, due.chance),
            np.where(is_late, awaiting, due.arms),
            allowed & ~(is_late & awaiting),  # or optimism would send it every request
        )


def _count(arms: np.ndarray) -> np.ndarray:
    return arms.sum(axis=-1, keepdims=True)
