"""What a policy is shown."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from banditlab.agents.models import model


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


@dataclass(slots=True)
class PosteriorAt:
    """A model's posterior at the rows `x`. It works out only what a policy asks for."""

    posterior: model.Posterior
    x: Any
    arms: int
    rounds: int
    reward_scale: float
    rng: np.random.Generator
    _mean: np.ndarray | None = None
    _std: np.ndarray | None = None

    @property
    def mean(self) -> np.ndarray:
        if self._mean is None:
            self._mean = self.posterior.mean(self.x)
        return self._mean

    @property
    def std(self) -> np.ndarray:
        if self._std is None:
            self._std = self.posterior.std(self.x, self.rng)
        return self._std

    def sample(self, draws: int) -> np.ndarray:
        return self.posterior.sample(self.x, draws, self.rng)
