"""What a learner and an exploration rule ask of a value model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

Chunks = Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]
"""Features, arms and rewards, some rounds at a time."""


class Minibatch(NamedTuple):
    features: np.ndarray
    arms: np.ndarray
    rewards: np.ndarray
    weights: np.ndarray
    slots: np.ndarray
    rounds: int
    """How many rounds it was drawn from."""


@dataclass
class RewardScale:
    """All in reward units."""

    origin: float
    unit: float
    noise: float
    """The typical error of a prediction, with the arms weighted equally."""
    novel_noise: np.ndarray
    """Each arm's typical error on contexts unlike those in which it had been played."""


class ValueModel(ABC):
    """Takes rows of scaled features, and gives values in reward units."""

    arms: int
    state: Any
    refit_growth = 0.5
    """It is refitted whenever this share of the rounds in memory has been added."""

    @abstractmethod
    def mean(self, features: np.ndarray) -> np.ndarray:
        """Rows × arms."""

    @abstractmethod
    def std(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The posterior deviation of `mean`."""

    @abstractmethod
    def sample(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × arms. The rows of a draw share their weights."""

    @abstractmethod
    def draw(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Decisions × draws × rows × arms, for Thompson sampling, where each row stands alone."""

    @abstractmethod
    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Means and deviations of independent Gaussians like `draw`'s values, if there are such."""

    @abstractmethod
    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        """Take in one round, and return its squared error and leverage, as in `Rounds`."""

    @abstractmethod
    def rescale(self, scale: RewardScale) -> None: ...

    @abstractmethod
    def refit(self, chunks: Chunks) -> None:
        """Work out afresh whatever `observe` accumulates."""

    @abstractmethod
    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        """Take one gradient step, and return the minibatch's errors."""


class ModelConfig(Protocol):
    def build(self, features: int, arms: int, rng: np.random.Generator) -> ValueModel: ...

    def size(self, features: int, arms: int) -> int:
        """How many numbers the model's state holds, at the least."""
