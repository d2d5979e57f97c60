"""The agent against which regret is scaled."""

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.exploration import any_arm
from banditlab.agents.learning.rewards import RewardMoments


class Uniform(Agent):
    """Plays every allowed arm equally often.

    It predicts each arm's average reward, whatever the context.
    """

    saved = (*Agent.saved, "_moments")

    def _build(self, rng: np.random.Generator) -> None:
        self._moments = RewardMoments(self._inputs.arms)

    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int:
        return any_arm(self._inputs.arms, allowed, self._acting)

    def _learn(self, row: np.ndarray, arm: int, reward: float) -> None:
        self._moments.add(arm, reward)

    def _predict(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        means, errors = self._moments.means_and_errors()
        return np.tile(means, (len(rows), 1)), np.tile(errors, (len(rows), 1))

    def _probabilities(
        self, row: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return allowed / allowed.sum()
