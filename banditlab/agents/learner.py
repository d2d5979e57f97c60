"""What an agent learns with, and the snapshot that it acts on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banditlab.agents.memory import History, Observations
from banditlab.agents.models.model import Posterior
from banditlab.agents.policies.policy import Policy
from banditlab.agents.rewards import RewardSummary

Advance = Callable[[int], object]
"""It is told each time that so many more rounds have been learned."""


class Snapshot(NamedTuple):
    """All that deciding needs. Nothing in it changes, so it is read without a lock."""

    posterior: Posterior
    policy: Policy
    rewards: RewardSummary
    scaler: Callable[[np.ndarray], np.ndarray] = np.asarray
    bounds: tuple[float, float] | None = None
    """Predictions are clipped to these. The policy sees them unclipped, so that arms do not tie."""


class Learner(ABC):
    """An agent has one. Its fields are all that the agent has learned."""

    @abstractmethod
    def learn(self, rounds: Observations, rng: np.random.Generator, advance: Advance) -> None: ...

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    def learn_one(
        self, context: np.ndarray, arm: int, reward: float, rng: np.random.Generator
    ) -> bool:
        """Return whether there is a new snapshot."""
        self.learn(
            Observations(context[None], np.array([arm]), np.array([reward]), np.ones(1)), rng, int
        )
        return True

    def remembered(self) -> np.ndarray:
        """The `round_hashes` of its latest rounds."""
        return np.zeros(0, np.uint64)

    def refit_soon(self) -> None:  # noqa: B027
        """Work out afresh, at the next update, whatever the arms share."""


class Stage(ABC):
    """A step on the way from the memory to the model: a guard, or at the end the `Fitter`."""

    rewards: RewardSummary
    """Of the rounds that reach the model."""

    @abstractmethod
    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        """Learn the last `count` rounds, and return the reward that was expected of each."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def refit_soon(self) -> None:
        """The next history will not be the last one and more, so learn it afresh."""
