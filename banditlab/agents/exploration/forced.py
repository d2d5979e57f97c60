"""Playing an arm for its own sake, before any rule is asked."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.agents.learning.learner import Learner

_WAITING_SHARE = 0.5  # of its even share, for an arm whose feedback has yet to come


class Due(NamedTuple):
    chance: np.ndarray
    """Of a forced play, for each row."""
    arms: np.ndarray
    """Those that it may go to."""
    others: np.ndarray
    """Those that are left to the rule."""


@dataclass(frozen=True)
class ForcedPlays:
    """First come `warmup` plays of each arm. Then its quota grows as the root of the rounds.

    A few bad rewards say little about an arm whose prizes are rare, whatever a model thinks.
    """

    warmup: int
    revisit: float
    is_bounded: bool
    """Whether an arm that warms up later than the others gets only a share of the requests."""

    def is_idle(self, learner: Learner) -> bool:
        """A quick way to tell that no arm is due."""
        fewest = learner.plays.item(learner.plays.argmin())  # several times as quick as min()
        if fewest < max(self.warmup, 1):
            return False
        is_far_ahead = fewest * fewest >= self.revisit**2 * learner.replay.added
        return is_far_ahead or fewest >= self._quota(learner)

    def due(self, learner: Learner, allowed: np.ndarray) -> Due:
        """`allowed` is one mask, or a row of them."""
        plays, quota = learner.plays, self._quota(learner)
        new, behind = allowed & (plays < self.warmup), allowed & (plays < quota)
        has_new = _count(new) > 0
        # Twice the rate at which the quotas grow. Certainty would overshoot on late feedback.
        retry_chance = min(1.0, quota * len(plays) / max(len(learner.replay), 1))
        chance = np.where(has_new, 1.0, retry_chance * (_count(behind) > 0))
        due = Due(chance, np.where(has_new, new, behind), allowed)
        if not self.is_bounded:
            return due
        awaiting = allowed & (plays < max(self.warmup, 1))
        is_late = (_count(awaiting) > 0) & (_count(allowed & (plays > self.warmup)) > 0)
        return Due(
            np.where(is_late, _WAITING_SHARE * _count(awaiting) / _count(allowed), due.chance),
            np.where(is_late, awaiting, due.arms),
            allowed & ~(is_late & awaiting),  # or optimism would send it every request
        )

    def _quota(self, learner: Learner) -> float:
        rounds_for_each = learner.timing.rounds_at_rescale / len(learner.plays)
        # A stray hints at values not yet seen, and nothing rules them out while no arm has varied.
        is_settled = np.count_nonzero(learner.moments.squares) and not learner.bounds.has_stray
        share = learner.model.likelihood.retry_share if is_settled else 1
        return self.revisit * share * math.sqrt(rounds_for_each)


def _count(arms: np.ndarray) -> np.ndarray:
    return arms.sum(axis=-1, keepdims=True)
