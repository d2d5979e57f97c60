"""An agent made of three parts: a value model, a learner and an exploration rule."""

from abc import abstractmethod

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.exploration import Exploration, any_arm
from banditlab.agents.learning.learner import Learner
from banditlab.agents.models.values import ValueModel


class ComposedAgent(Agent):
    saved = (*Agent.saved, "_model", "_learner")

    @abstractmethod
    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> "Parts": ...

    def _build(self, rng: np.random.Generator) -> None:
        width, arms = self._inputs.width, self._inputs.arms
        self._model, self._exploration = self._parts(width, arms, rng)
        self._learner = Learner(self._model, width, arms, self.options)

    def _rehearse(self, context: object) -> None:
        """Run each kernel once, so that it is compiled. This spoils the agent for real use."""
        row = self._inputs.context(context)
        for reward in (0.0, 1.0, 0.0):
            self._learn(row, 0, reward)
        self._exploration.choose(self._model, row[None], None, self._acting)

    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int:
        if owed := self._learner.owed(allowed):
            chance, arms = owed
            if chance == 1 or self._acting.random() < chance:
                return any_arm(len(arms), arms, self._acting)
        features = self._learner.scaler(row[None])
        return self._exploration.choose(self._model, features, allowed, self._acting)

    def _learn(self, row: np.ndarray, arm: int, reward: float) -> None:
        self._learner.learn(row, arm, reward, self._learning)

    def _predict(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        features = self._learner.scaler(rows)
        return self._model.mean(features), self._model.spread(features, rng)

    def _probabilities(
        self, row: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        chance, arms = self._learner.owed(allowed) or (0.0, allowed)
        features = self._learner.scaler(row[None])
        by_rule = self._exploration.probabilities(self._model, features, allowed, rng)
        return chance * arms / arms.sum() + (1 - chance) * by_rule


Parts = tuple[ValueModel, Exploration]
