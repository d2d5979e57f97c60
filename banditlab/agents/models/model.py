"""The two interfaces that every model of the rewards implements."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, Protocol, Self

import numpy as np

from banditlab.agents.memory import History


class Posterior(ABC):
    """Beliefs about each arm's mean reward, in the rewards' own units, for scaled contexts `x`.

    It is a snapshot: learning on does not change it, and any number of threads may read it.
    """

    is_bounded = False
    """Whether its values always lie within the range of the rewards."""
    is_gaussian = False
    """Whether `gaussians` is exactly how `draw` is distributed, for each row alone."""
    is_rowwise = False
    """Whether compiled loops work out each row alone. Then it uses no threads, and a row's
    values are the same to the last bit, whatever other rows come with it."""

    @abstractmethod
    def mean(self, x: np.ndarray) -> np.ndarray:
        """Rows × arms."""

    @abstractmethod
    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The uncertainty of `mean`."""

    @abstractmethod
    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × arms. The rows of a draw share their weights."""

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Decisions × draws × rows × arms for Thompson sampling, at `width` times the deviation.

        The values may be on any scale that rises with the reward.
        """
        values = self.sample(x, decisions * draws, rng)
        if width != 1:
            values = width * values + (1 - width) * self.mean(x)
        return values.reshape(decisions, draws, *values.shape[1:])

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Means and deviations of independent Gaussians like `draw`'s values, if there are such.

        With them, Thompson sampling's probabilities are integrated instead of simulated.
        """
        return None

    def as_rewards(self, values: np.ndarray) -> np.ndarray:
        """From the scale of `draw`."""
        return values


class Model(ABC):
    """It learns from a `History`, whose contexts are scaled and whose rewards are guarded.

    Learning returns a new model and leaves the old one's posterior as it was. So a step that raises
    `FloatingPointError` loses nothing.
    """

    trainer: Any = None
    """That of its main network, if it has one."""

    @abstractmethod
    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """Learn the last `count` rounds. Also return the reward that it had expected of each."""

    @abstractmethod
    def refit(self, history: History, rng: np.random.Generator) -> Self:
        """Learn these rounds afresh, and forget any others. The scaling may have changed."""

    @abstractmethod
    def posterior(self) -> Posterior: ...

    def train(self, history: History, count: int, rng: np.random.Generator) -> None:  # noqa: B027
        """Take the gradient steps that are due after `count` rounds, if it has a network."""

    def pretrain(self, history: History, held_out: History, rng: np.random.Generator) -> Self:
        """Take as many as help on the rounds `held_out`."""
        return self


class ModelConfig(Protocol):
    def build(self, features: int, arms: int, rng: np.random.Generator) -> Model: ...

    def size(self, features: int, arms: int) -> int:
        """How many numbers the model's state holds, at the least."""


def require_finite(value: float) -> None:
    if not -np.inf < value < np.inf:
        raise FloatingPointError("the model gave a value that is not a finite number")


def warn_of_failure(error: Exception) -> None:
    message = f"learning failed, so the agent keeps its last good posterior: {error}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
