"""The agent against which regret is scaled."""

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.exploration.choices import any_arm, evenly
from banditlab.agents.learning.rewards import RewardMoments


class Uniform(Agent):
    """Plays every allowed arm equally often.

    It predicts each arm's average reward, whatever the context.
    """

    _learned: RewardMoments

    def _build(self, rng: np.random.Generator) -> None:
        self._learned = RewardMoments.empty(self._inputs.outputs)

    def _learn(self, row: np.ndarray, arm: int, reward: float) -> None:
        self._learned.add(arm, reward)

    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int:
        return any_arm(self._inputs.arms, allowed, self._acting)

    def _rank(self, row: np.ndarray, k: int, allowed: np.ndarray) -> list[int]:
        return self._acting.permutation(np.flatnonzero(allowed))[:k].tolist()

    def _distribution(
        self, rows: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return evenly(allowed)

    def _predict(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        means, errors = self._learned.means_and_errors()
        every = np.ones((len(rows), self._inputs.arms))
        return every * means, every * errors

    def _sample(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        means, errors = self._predict(rows, rng)
        return means + errors * rng.standard_normal((draws, 1, self._inputs.outputs))
