"""ε-greedy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from banditlab.agents.policies.choices import best_arms, chance_of_best, evenly
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt


@dataclass(frozen=True)
class EpsilonGreedy(Policy):
    """Play any allowed arm with chance `epsilon`, and otherwise the one that looks best."""

    epsilon: Annotated[float, Field(ge=0, le=1)] = 0.05
    needs_uncertainty, is_steady = False, True

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        greedy = chance_of_best(posterior.mean, allowed)
        return (1 - self.epsilon) * greedy + self.epsilon * evenly(allowed)

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray, luck: np.ndarray) -> np.ndarray:
        scores = np.where(luck[:, 2:] < self.epsilon, np.zeros(allowed.shape), posterior.mean)
        return best_arms(scores, allowed, luck[:, 1].copy())
