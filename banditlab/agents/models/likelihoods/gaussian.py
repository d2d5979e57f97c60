"""A reward is the model's output plus Gaussian noise."""

from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from banditlab.agents.models.likelihoods.likelihood import Likelihood, RewardSummary


class Gaussian(Likelihood):
    has_noise = True
    amplitude = 0.5

    @staticmethod
    def suits(rewards: RewardSummary) -> bool:
        return True

    @classmethod
    def framing(cls, rewards: RewardSummary) -> Self:
        return cls(rewards.mean, rewards.deviation)

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs - targets) ** 2 / 2

    def evidence(self, mean: Any, variance: Any, target: Any, noise: Any) -> tuple[Any, Any]:
        return (target - mean) / (variance + noise), 1 / (variance + noise)

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return mean, np.sqrt(variance)

    def is_near(self, other: Likelihood) -> bool:
        is_alike = type(other) is type(self) and 0.5 < other.unit / self.unit < 2
        return is_alike and abs(other.origin - self.origin) < 2 * self.unit


def censored_moments(
    mean: np.ndarray, std: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of Gaussian draws that are moved into a range."""
    centre, unit = mean.clip(low, high), std.clip(1e-9 * (high - low))
    shift, a, b = (mean - centre) / unit, (low - centre) / unit, (high - centre) / unit
    below, above = ndtr(a - shift), ndtr(shift - b)
    at_a, at_b = (np.exp(-((end - shift) ** 2) / 2) / np.sqrt(2 * np.pi) for end in (a, b))
    inside = 1 - below - above
    first = a * below + b * above + shift * inside + at_a - at_b
    second = a**2 * below + b**2 * above + (1 + shift**2) * inside
    second += (a + shift) * at_a - (b + shift) * at_b
    return (centre + std * first).clip(low, high), std * np.sqrt((second - first**2).clip(0))
