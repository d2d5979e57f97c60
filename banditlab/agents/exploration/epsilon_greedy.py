"""ε-greedy."""

from dataclasses import dataclass

import numpy as np

from banditlab.agents.exploration.choices import any_arm, best_arm, chance_of_best, evenly
from banditlab.agents.exploration.posterior import ModelPosterior
from banditlab.agents.exploration.rule import Rule


@dataclass(frozen=True)
class EpsilonGreedy(Rule):
    """Play any allowed arm with chance `epsilon`, and otherwise the one that looks best."""

    epsilon: float

    def distribution(self, posterior: ModelPosterior, allowed: np.ndarray) -> np.ndarray:
        greedy = chance_of_best(posterior.mean, allowed)
        return (1 - self.epsilon) * greedy + self.epsilon * evenly(allowed)

    def choose(
        self, posterior: ModelPosterior, allowed: np.ndarray | None, rng: np.random.Generator
    ) -> int:
        if rng.random() < self.epsilon:
            return any_arm(posterior.model.arms, allowed, rng)
        return best_arm(posterior.mean[0], allowed, rng)
