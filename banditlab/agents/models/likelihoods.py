"""Likelihoods: how a reward comes about, given a model's output."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from banditlab.agents.rewards import RewardSummary
from banditlab.agents.state import fields_from_plain


@dataclass(frozen=True)
class Likelihood:
    """Gaussian. A target is (reward − location) / scale, and an output of 0 is a typical one.

    Both engines train through these methods, so a likelihood needs neither kernels nor torch.
    """

    location: float = 0.0
    scale: float = 1.0
    offset: float = 0.0
    """Added to each output."""
    name: str = "gaussian"

    has_noise: ClassVar[bool] = True
    """Whether `loss` is divided by a variance that has to be learned."""
    prior_variance: ClassVar[float] = 0.5
    """A first guess at the variance of the outputs over contexts."""

    def targets(self, rewards: Any) -> Any:
        return (rewards - self.location) / self.scale

    def rewards(self, outputs: np.ndarray) -> np.ndarray:
        return self.location + self.scale * self.link(outputs)

    def expected(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Close to the mean of `moments`, and quicker."""
        return self.rewards(mean)

    def outputs(self, rewards: np.ndarray) -> np.ndarray:
        """The inverse of `rewards`."""
        return self.targets(rewards)

    def link(self, outputs: np.ndarray) -> np.ndarray:
        """The mean target for each output."""
        return outputs

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each target's negative log likelihood, up to a constant."""
        return (outputs - targets) ** 2 / 2

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The derivative of `loss` in the output."""
        return self.link(outputs) - targets

    def curvature(self, outputs: np.ndarray) -> np.ndarray | float:
        """The second derivative."""
        return 1.0

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of the mean reward, for a Gaussian output."""
        return self.rewards(mean), self.scale * np.sqrt(variance)

    def is_near(self, other: "Likelihood") -> bool:
        """Whether a model that was fitted with this one can go on with it in place of `other`."""
        is_alike = other.name == self.name and 0.5 < other.scale / self.scale < 2
        return is_alike and abs(other.location - self.location) < 2 * self.scale

    def grown(self, fresh: "Likelihood") -> "Likelihood":
        return self

    def restored(self, plain: dict[str, Any]) -> "Likelihood":
        kind = {"gaussian": Likelihood, "bernoulli": Bernoulli}[plain["name"]]
        return fields_from_plain(kind(), plain)


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """The output is the log odds of the higher of two rewards.

    A reward between the two counts as that share of a success.
    """

    name: str = "bernoulli"

    has_noise = False
    prior_variance = 0.3
    _quadrature = np.polynomial.hermite_e.hermegauss(24)

    def targets(self, rewards: Any) -> Any:
        return np.minimum(np.maximum(super().targets(rewards), 0.0), 1.0)

    def expected(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Probit approximation: the logit shrinks as its variance grows."""
        logits = (mean + self.offset) / np.sqrt(1 + math.pi / 8 * variance)
        return self.location + self.scale * expit(logits)

    def outputs(self, rewards: np.ndarray) -> np.ndarray:
        return logit(1e-9 + (1 - 2e-9) * self.targets(rewards)) - self.offset

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return expit(outputs + self.offset)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        logits = outputs + self.offset
        return np.logaddexp(0, logits) - targets * logits

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        return (chances := self.link(outputs)) * (1 - chances)

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = self._quadrature[0], self._quadrature[1] / math.sqrt(2 * math.pi)
        rates = self.link(mean[..., None] + np.sqrt(variance)[..., None] * nodes)
        rate = (rates * weights).sum(axis=-1).clip(max=1)
        deviation = np.sqrt(((rates - rate[..., None]) ** 2 * weights).sum(axis=-1))
        return self.location + self.scale * rate, self.scale * deviation

    def is_near(self, other: Likelihood) -> bool:
        return (self.name, self.location, self.scale) == (other.name, other.location, other.scale)


def likelihood_for(name: str, rewards: RewardSummary) -> Likelihood:
    if not rewards.scale or name == "gaussian" or (name == "auto" and not rewards.is_two_valued):
        return Likelihood(rewards.mean, rewards.scale or 1.0)
    span = rewards.high - rewards.low
    rate = min(max((rewards.mean - rewards.low) / span, 0.001), 0.999)
    return Bernoulli(rewards.low, span, math.log(rate / (1 - rate)))
