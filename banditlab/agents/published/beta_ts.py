"""Thompson 1933, as in Agrawal and Goyal 2012, "Analysis of Thompson sampling for the multi-armed
bandit problem" (arXiv:1111.1797), Algorithm 2."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import Observations
from banditlab.agents.models.model import Posterior
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.published.algorithm import Algorithm
from banditlab.agents.published.bounded import BoundedAgent, BoundedOptions


@dataclass
class _Algorithm(Algorithm):
    successes: np.ndarray
    failures: np.ndarray

    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        return np.zeros(inputs.outputs), np.zeros(inputs.outputs)

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        """A reward r̃ in [0, 1] is the chance of success in a Bernoulli trial."""
        low, high = self.config.options.reward_range
        is_success = rng.random() < (new.rewards[0] - low) / (high - low)
        (self.successes if is_success else self.failures)[new.arms[0]] += new.weights[0]

    def posterior(self) -> Posterior:
        return _Beta(self.successes + 1, self.failures + 1, *self.config.options.reward_range)

    def policy(self) -> Policy:
        """Draw θ from Beta(S + 1, F + 1) for each arm, and play the highest."""
        return Thompson()


@dataclass(frozen=True)
class _Beta(Posterior):
    a: np.ndarray
    b: np.ndarray
    low: float
    high: float

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.low + self._for_each_row(x, self.a / (self.a + self.b))

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        total = self.a + self.b
        return self._for_each_row(x, np.sqrt(self.a * self.b / (total + 1)) / total)

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.low + self._for_each_row(x, rng.beta(self.a, self.b, (draws, len(self.a))))

    def _for_each_row(self, x: np.ndarray, rates: np.ndarray) -> np.ndarray:
        return (self.high - self.low) * rates[..., None, :].repeat(len(x), axis=-2)


class BetaTS(BoundedAgent):
    """Beta-Bernoulli Thompson sampling. It ignores the context, and needs rewards in [0, 1]."""

    options_type, algorithm = BoundedOptions, _Algorithm
