"""Playing an arm for its own sake, before any rule is asked."""

import math
from dataclasses import dataclass

import numpy as np

from banditlab.agents.learning.learner import Plays


@dataclass(frozen=True)
class ForcedPlays:
    """First come `warmup` plays of each arm. Then its quota grows as the root of the rounds.

    A few bad rewards say little about an arm whose prizes are rare, whatever a model thinks.
    """

    warmup: int
    revisit: float

    def is_idle(self, plays: Plays) -> bool:
        """A quick way to tell that no arm is due."""
        fewest = plays.by_arm[plays.by_arm.argmin()]  # several times as quick as min()
        return fewest >= self.warmup and fewest >= self._quota(plays)

    def due(self, plays: Plays, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `allowed`, the chance of a forced play, and the arms that qualify."""
        quota = self._quota(plays)
        warming_up = allowed & (plays.by_arm < self.warmup)
        behind = allowed & (plays.by_arm < quota)
        # Twice the rate at which the quotas grow. Certainty would overshoot on late feedback.
        retry_chance = min(1.0, quota * len(plays.by_arm) / max(plays.rounds, 1))
        in_warm_up = warming_up.any(axis=-1, keepdims=True)
        chance = np.where(in_warm_up, 1.0, retry_chance * behind.any(axis=-1, keepdims=True))
        return chance, np.where(in_warm_up, warming_up, behind)

    def _quota(self, plays: Plays) -> float:
        return self.revisit * math.sqrt(plays.rounds_at_rescale / len(plays.by_arm))
