"""ε-greedy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from banditlab.agents.policies.choices import any_arm, best_arm, chance_of_best, evenly
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt


@dataclass(frozen=True)
class EpsilonGreedy(Policy):
    """Play any allowed arm with chance `epsilon`, and otherwise the one that looks best."""

    epsilon: Annotated[float, Field(ge=0, le=1)] = 0.05
    needs_uncertainty = False

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        greedy = chance_of_best(posterior.mean, allowed)
        return (1 - self.epsilon) * greedy + self.epsilon * evenly(allowed)

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray | None) -> int:
        if posterior.rng.random() < self.epsilon:
            return any_arm(posterior.arms, allowed, posterior.rng)
        return best_arm(posterior.mean[0], allowed, posterior.rng)
