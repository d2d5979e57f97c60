"""What a value model asks of a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)


class RewardSummary(NamedTuple):
    mean: float
    deviation: float
    """Both with the arms weighted equally."""
    low: float
    high: float
    is_two_valued: bool


@dataclass(frozen=True)
class Likelihood(ABC):
    """A target is (reward − origin) / unit, and a model's output of 0 stands for a typical one.

    Both engines train through these methods, so a likelihood needs neither kernels nor torch.
    """

    origin: float = 0.0
    unit: float = 1.0
    offset: float = 0.0
    """Added to each output."""

    has_noise: ClassVar[bool] = False
    """Whether `loss` is divided by a variance that has to be learned."""
    amplitude: ClassVar[float] = 1.0
    """A first guess at the variance of the outputs over contexts."""
    retry_share: ClassVar[float] = 1.0
    """The share of the usual retries that an arm needs."""

    @staticmethod
    @abstractmethod
    def suits(rewards: RewardSummary) -> bool: ...

    @classmethod
    @abstractmethod
    def framing(cls, rewards: RewardSummary) -> Self:
        """One whose origin, unit and offset fit these rewards."""

    @abstractmethod
    def link(self, outputs: np.ndarray) -> np.ndarray:
        """The mean target for each output."""

    @abstractmethod
    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each target's negative log likelihood, up to a constant."""

    @abstractmethod
    def evidence(self, mean: Any, variance: Any, target: Any, noise: Any) -> tuple[Any, Any]:
        """For a Gaussian output: the slope of the target's log evidence in `mean`, and minus
        its curvature. It takes numbers or arrays."""

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The derivative of `loss` in the output. This one holds for a canonical link."""
        return self.link(outputs) - targets

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of `link` of a Gaussian output."""
        values = self.link(mean[..., None] + np.sqrt(variance)[..., None] * _NODES)
        weights = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
        centre = values @ weights
        return centre, np.sqrt((values - centre[..., None]) ** 2 @ weights)

    def targets(self, rewards: Any) -> Any:
        return (rewards - self.origin) / self.unit

    def is_near(self, other: "Likelihood") -> bool:
        """Whether a model that was fitted with this one can go on with it in place of `other`."""
        return (type(self), self.origin, self.unit) == (type(other), other.origin, other.unit)
