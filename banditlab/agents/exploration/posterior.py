"""What an exploration rule is shown."""

from typing import Any, Protocol

import numpy as np

from banditlab.agents.exploration.shared import SharedValues
from banditlab.agents.models.values import ValueModel


class Posterior(Protocol):
    """An agent's beliefs about each arm's mean reward, for some rows, in the rewards' own units."""

    @property
    def mean(self) -> np.ndarray:
        """Rows × arms."""

    @property
    def std(self) -> np.ndarray:
        """Rows × arms: the uncertainty of `mean`."""

    @property
    def rounds(self) -> int:
        """How many rounds the agent has learned from."""

    @property
    def reward_scale(self) -> float:
        """The deviation of rewards under uniform play. Divide by it to be free of their units."""

    def sample(self, draws: int) -> np.ndarray:
        """Draws × rows × arms."""


class ModelPosterior:
    """Works out only what a rule asks for."""

    def __init__(
        self,
        model: ValueModel | SharedValues,
        features: Any,
        rounds: int,
        reward_scale: float,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.features, self.rng = model, features, rng
        self.rounds, self.reward_scale = rounds, reward_scale or 1.0
        self._mean: np.ndarray | None = None
        self._std: np.ndarray | None = None

    @property
    def mean(self) -> np.ndarray:
        if self._mean is None:
            self._mean = self.model.mean(self.features)
        return self._mean

    @property
    def std(self) -> np.ndarray:
        if self._std is None:
            self._std = self.model.std(self.features, self.rng)
        return self._std

    def sample(self, draws: int) -> np.ndarray:
        return self.model.sample(self.features, draws, self.rng)
