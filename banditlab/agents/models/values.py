"""What a learner and an exploration rule ask of a value model, and what they give it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.models.likelihoods.likelihood import Likelihood, RewardSummary

_CHUNK_ROWS = 2048  # worked on at a time, to bound the scratch memory


class Minibatch(NamedTuple):
    features: np.ndarray
    arms: np.ndarray
    rewards: np.ndarray
    weights: np.ndarray
    slots: np.ndarray
    rounds: int
    """How many rounds it was drawn from."""


@dataclass(frozen=True)
class History:
    """The rounds in memory."""

    features: Callable[[np.ndarray], np.ndarray]
    """Of the rounds at some positions."""
    arms: np.ndarray
    rewards: np.ndarray
    notes: np.ndarray
    """What `observe` returned for each. A model may change them."""
    summary: RewardSummary

    def __len__(self) -> int:
        return len(self.arms)

    def by_arm(self, arms: int) -> list[list[np.ndarray]]:
        """The positions of each arm's rounds, in chunks."""
        ends = np.bincount(self.arms, minlength=arms).cumsum()
        return [
            [own[start : start + _CHUNK_ROWS] for start in range(0, len(own), _CHUNK_ROWS)]
            for own in np.split(self.arms.argsort(kind="stable"), ends[:-1])
        ]


class ValueModel(ABC):
    """Takes rows of scaled features, and gives values in reward units."""

    arms: int
    state: Any
    likelihood: Likelihood
    network: Any
    """If it is trained by minibatches."""
    notes: int
    """How many numbers it keeps with each round. The first is the round's squared error."""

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
        """Decisions × draws × rows × arms, for Thompson sampling.

        Each row stands alone, and the values may be on any scale that rises with the reward.
        """

    @abstractmethod
    def draw_together(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The same, but the rows of a draw share their weights."""

    @abstractmethod
    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Means and deviations of independent Gaussians like `draw`'s values, if there are such."""

    @abstractmethod
    def observe(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> ArrayLike:
        """Take in the latest rounds, and return their notes: rounds × notes."""

    @abstractmethod
    def rescale(self, origin: float, unit: float) -> None:
        """Take in the rewards' latest mean and deviation."""

    @abstractmethod
    def refit(self, history: History, rng: np.random.Generator) -> None:
        """Work out afresh whatever `observe` accumulates."""

    def patience(self, rounds: int) -> int:
        """How many rounds may wait to be observed together, with so many in memory."""
        return 1

    def refit_gap(self, rounds: int) -> int:
        """How many rounds may pass before the next refit, with so many in memory."""
        return rounds // 2

    def needs_refits(self, rounds: int) -> bool:
        """False once a refit would be a long pause, if `forget` can do its work."""
        return True

    def forget(
        self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray, notes: np.ndarray
    ) -> None:
        """Undo `observe` for one round."""
        raise NotImplementedError

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        """Take one gradient step, if it has a network, and return the minibatch's errors."""
        raise NotImplementedError

    def network_loss(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> float:
        """What `train` lowers, on these rounds."""
        return float(np.mean((self.mean(features)[np.arange(len(arms)), arms] - rewards) ** 2))

    def doubt_network(self) -> None:  # noqa: B027
        """Forget how well the network has predicted so far, since it has changed much."""


class ModelConfig(Protocol):
    def build(self, features: int, arms: int, rng: np.random.Generator) -> ValueModel: ...

    def size(self, features: int, arms: int) -> int:
        """How many numbers the model's state holds, at the least."""


def require_number(score: float) -> None:
    if not -np.inf < score < np.inf:
        raise FloatingPointError("the value model has diverged; try a lower learning_rate")
