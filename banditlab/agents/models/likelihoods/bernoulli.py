"""A reward is one of two values, and the model's output is the log odds of the higher."""

import math
from typing import Any, Self

import numpy as np
from scipy.special import expit

from banditlab.agents.models.likelihoods.likelihood import Likelihood, RewardSummary


class Bernoulli(Likelihood):
    """A reward between the two counts as that share of a success."""

    amplitude = 0.3
    retry_share = 0.15  # with both values known, there is little room for a hidden prize

    @staticmethod
    def suits(rewards: RewardSummary) -> bool:
        return rewards.is_two_valued

    @classmethod
    def framing(cls, rewards: RewardSummary) -> Self:
        unit = rewards.high - rewards.low
        rate = min(max((rewards.mean - rewards.low) / unit, 0.001), 0.999)
        return cls(rewards.low, unit, math.log(rate / (1 - rate)))

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return expit(outputs + self.offset)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        logits = outputs + self.offset
        return np.logaddexp(0, logits) - targets * logits

    def evidence(self, mean: Any, variance: Any, target: Any, noise: Any) -> tuple[Any, Any]:
        """By MacKay's 1992 approximation: an unsure output acts as a sure one nearer to 0."""
        shrink = (1 + math.pi / 8 * variance) ** -0.5
        chance = 1e-6 + (1 - 2e-6) * expit(shrink * (mean + self.offset))
        return shrink * (target - chance), shrink**2 * chance * (1 - chance)

    def targets(self, rewards: Any) -> Any:
        return np.minimum(np.maximum(super().targets(rewards), 0.0), 1.0)
