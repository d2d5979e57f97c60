"""What a blend asks of its members."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from banditlab.agents.memory import History
from banditlab.agents.models.likelihoods import Likelihood


class Lesson(NamedTuple):
    history: History
    likelihood: Likelihood
    noise: np.ndarray
    """Each arm's variance."""
    is_exclusive: bool
    """Whether the evidence is that exactly one arm pays in each round, as in classification."""
    rng: np.random.Generator


class Predictor(ABC):
    """A snapshot of a member. Its outputs are on the scale of the blend's likelihood."""

    is_rowwise = True
    """As for a `Posterior`."""
    temperature = 0.0
    """A Bayesian network's. The variance from its weights is then given for unit noise."""
    usual_variance = 1.0
    """The mean of that variance."""

    @abstractmethod
    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        """Set what it has of 3 × rows × arms moments, which start at 0: the mean, the variance
        from its last layer, and the variance from a network's weights."""

    def departures(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draws × rows × arms from the mean, for each of those two variances."""
        return [np.zeros((draws, 1, 1))] * 2

    def drawn(
        self, x: np.ndarray, moments: np.ndarray, draws: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """`fill` and `departures`, which may share their work."""
        self.fill(x, moments)
        return self.departures(x, draws, rng)


class Member(ABC):
    has_last_layer: ClassVar[bool] = False
    """Whether it ends in a Bayesian layer, and so has a variance to blend."""
    assumes_one_winner: ClassVar[bool] = False
    """If so, it has a share only while rewards take two values."""

    @abstractmethod
    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        """Learn the latest rounds, whose contexts are `x`. Also return the mean and the variance
        that it had given their outputs."""

    @abstractmethod
    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        """With `restarts`, the likelihood is a new one."""

    @abstractmethod
    def predictor(self, share: float) -> Predictor | None:
        """None if it would add nothing, with this share."""


class Trained(Member):
    """A member that also learns by gradient steps."""

    @abstractmethod
    def train(self, lesson: Lesson, count: int) -> None:
        """Take the steps that are due after `count` rounds."""

    @abstractmethod
    def pretrain(self, lesson: Lesson, held_out: History) -> None:
        """Take as many as help on the rounds `held_out`."""


class MemberConfig(Protocol):
    def build(self, features: int, arms: int, rng: np.random.Generator) -> Member: ...

    def size(self, features: int, arms: int) -> int:
        """How many numbers its state holds, at the least."""


def played(outputs: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """The moments that `Member.update` returns, from rows × arms outputs with no variance."""
    return np.array([outputs[np.arange(len(arms)), arms], np.zeros(len(arms))])
