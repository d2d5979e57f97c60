"""Priors over single weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, Normal
from torch.nn.functional import softplus

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)

Noise = Callable[[], Tensor]
"""Gives a standard normal draw for each weight, to a prior whose KL has no closed form."""


class Prior(ABC):
    @abstractmethod
    def cross_entropy(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        """The mean of −log prior(w) for w ~ N(mu, sigma²), summed: exact, or from one draw."""

    def kl(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        entropy = sigma.log().sum() + mu.numel() * (_HALF_LOG_2PI + 0.5)
        return self.cross_entropy(mu, sigma, noise) - entropy


@dataclass(frozen=True)
class GaussianPrior(Prior):
    """N(0, sigma²), whose KL has a closed form."""

    sigma: float = 1.0

    def __post_init__(self) -> None:
        require_positive("sigma", self.sigma)

    def cross_entropy(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        squares = _sum_of_squares(mu) + _sum_of_squares(sigma)
        return squares * (0.5 / self.sigma**2) + mu.numel() * _log_normaliser(self.sigma)


@dataclass(frozen=True)
class PretrainedPrior(GaussianPrior):
    """A Gaussian about the means that a layer starts with: under `bayesianize`, the old weights."""

    sigma: float = 0.1


@dataclass(frozen=True)
class LaplacePrior(Prior):
    """The density exp(−|w| / scale) / (2 scale), whose KL has a closed form."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive("scale", self.scale)

    def cross_entropy(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        ratio = mu / (math.sqrt(2) * sigma)
        mean_size = sigma * math.sqrt(2 / math.pi) * (-ratio.square()).exp() + mu * ratio.erf()
        return mean_size.sum() / self.scale + mu.numel() * math.log(2 * self.scale)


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

    def cross_entropy(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        return -self._total_log_prob(torch.addcmul(mu, sigma, noise()))

    def _total_log_prob(self, weights: Tensor) -> Tensor:
        """The wide part's log density, plus log(1 + the odds of the narrow part)."""
        (narrow, narrow_share), (wide, wide_share) = sorted(
            [(self.sigma1, self.pi), (self.sigma2, 1 - self.pi)]
        )
        squares = weights * weights
        log_odds = squares * (0.5 / wide**2 - 0.5 / narrow**2)
        log_odds += math.log(narrow_share * wide / (wide_share * narrow))
        # Below -40 the odds add nothing, and their exponentials would be slow subnormal numbers.
        by_narrow = softplus(log_odds.clamp(min=-40)).sum()
        constant = weights.numel() * (math.log(wide_share) - _log_normaliser(wide))
        return by_narrow - squares.sum() * (0.5 / wide**2) + constant


@dataclass(frozen=True)
class DistributionPrior(Prior):
    """Any `torch.distributions` object over one real number."""

    distribution: Distribution

    def __post_init__(self) -> None:
        given = self.distribution
        if given.event_shape or given.batch_shape.numel() != 1:
            raise ValueError(f"prior must be a distribution over a single weight, not {given}")
        probes = torch.tensor([-1e9, -0.5, 0.5, 1e9])
        if not all(given.support.check(probe).all() for probe in probes):  # type: ignore[union-attr]
            raise ValueError(f"prior must allow every real number, or its KL is infinite: {given}")

    def cross_entropy(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        return -self.distribution.log_prob(torch.addcmul(mu, sigma, noise())).sum()

    def kl(self, mu: Tensor, sigma: Tensor, noise: Noise) -> Tensor:
        try:
            posterior = Normal(mu, sigma, validate_args=False)
            return torch.distributions.kl_divergence(posterior, self.distribution).sum()
        except NotImplementedError:
            return super().kl(mu, sigma, noise)


def as_prior(given: Any) -> Prior:
    if isinstance(given, Distribution):
        return DistributionPrior(given)
    if not isinstance(given, Prior):
        raise TypeError(
            "prior must be an instance such as GaussianPrior(1.0), or a torch.distributions "
            f"object, not {given!r}"
        )
    return given


def require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")


def _sum_of_squares(values: Tensor) -> Tensor:
    return (values * values).sum()  # a dot product rounds far worse


def _log_normaliser(sigma: float) -> float:
    return math.log(sigma) + _HALF_LOG_2PI
