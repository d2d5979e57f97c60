"""The simplest posterior: each arm's average reward, whatever the context."""

from dataclasses import dataclass

import numpy as np

from banditlab.agents.models.model import Posterior
from banditlab.agents.rewards import RewardSummary


@dataclass(frozen=True)
class Averages(Posterior):
    rewards: RewardSummary

    def mean(self, x: np.ndarray) -> np.ndarray:
        plays, means, _ = self.rewards.moments
        return np.tile(np.where(plays > 0, means, self.rewards.mean), (len(x), 1))

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        plays, _, squares = self.rewards.moments
        errors = np.sqrt(squares + (self.rewards.scale or 1.0) ** 2) / (plays + 1)
        return np.tile(errors, (len(x), 1))

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        normals = rng.standard_normal((draws, 1, len(self.rewards.plays)))
        return self.mean(x) + self.std(x, rng) * normals
