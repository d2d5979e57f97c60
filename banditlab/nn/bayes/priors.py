"""Priors over single weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Prior(ABC):
    @abstractmethod
    def log_prob(self, weight: Tensor) -> Tensor:
        """The log density of each weight."""

    def kl(self, mu: Tensor, sigma: Tensor, noise: Callable[[], Tensor]) -> Tensor:
        """KL(N(mu, sigma²) ‖ prior), summed: exact entropy, and one draw for the rest."""
        entropy = sigma.log().sum() + mu.numel() * (_HALF_LOG_2PI + 0.5)
        return -entropy - self.log_prob(torch.addcmul(mu, sigma, noise())).sum()


@dataclass(frozen=True)
class GaussianPrior(Prior):
    """N(0, sigma²), whose KL has a closed form."""

    sigma: float = 1.0

    def __post_init__(self) -> None:
        require_positive("sigma", self.sigma)

    def log_prob(self, weight: Tensor) -> Tensor:
        return _log_normal(weight.square(), self.sigma)

    def kl(self, mu: Tensor, sigma: Tensor, noise: Callable[[], Tensor]) -> Tensor:
        ratio = sigma / self.sigma
        return (0.5 * (ratio.square() + (mu / self.sigma).square() - 1) - ratio.log()).sum()


@dataclass(frozen=True)
class ScaleMixturePrior(Prior):
    """pi N(0, sigma1²) + (1 - pi) N(0, sigma2²), the paper's equation 7."""

    pi: float = 0.5
    sigma1: float = 1.0
    sigma2: float = math.exp(-6)

    def __post_init__(self) -> None:
        if not 0 < self.pi < 1:
            raise ValueError(f"pi must lie strictly between 0 and 1, not {self.pi}")
        require_positive("sigma1", self.sigma1)
        require_positive("sigma2", self.sigma2)

    def log_prob(self, weight: Tensor) -> Tensor:
        square = weight.square()
        return torch.logaddexp(
            _log_normal(square, self.sigma1, share=self.pi),
            _log_normal(square, self.sigma2, share=1 - self.pi),
        )


def require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")


def _log_normal(square: Tensor, sigma: float, share: float = 1.0) -> Tensor:
    return square * (-0.5 / sigma**2) + (math.log(share / sigma) - _HALF_LOG_2PI)
