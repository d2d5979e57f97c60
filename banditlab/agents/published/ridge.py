"""The ridge regression on raw features that the linear algorithms share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.inputs import Inputs
from banditlab.agents.kernels.linear import scatter
from banditlab.agents.memory import Observations
from banditlab.agents.models.model import Posterior
from banditlab.agents.models.regression import Regression, require_room
from banditlab.agents.published.algorithm import Algorithm
from banditlab.agents.settings import AgentOptions


class RidgeOptions(AgentOptions):
    intercept: bool = False
    """Whether a constant feature is added. The papers expect the contexts to have one."""


@dataclass
class Ridge(Algorithm):
    """For each arm: A = I + Σ x xᵀ, b = Σ r x, and θ = A⁻¹ b.

    `regression` holds θ as its weights and A⁻¹ as its covariance.
    """

    regression: Regression

    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        require_room(inputs.features, inputs.outputs)
        variances = np.append(np.ones(inputs.features), float(options.intercept))
        return (Regression.prior(inputs.outputs, variances),)

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        self.regression, _ = self.regression.updated(*new)

    def posterior(self) -> Posterior:
        return RidgePosterior(self.regression)


@dataclass(frozen=True)
class RidgePosterior(Posterior):
    """N(θ, A⁻¹)."""

    regression: Regression

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.regression.means(x)

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.gaussians(x, 1.0)[1]

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        mean, departures = self.regression.means(x), self.regression.departures(x, draws, rng)
        return mean + departures

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        if len(x) > 1:
            return super().draw(x, decisions, draws, width, rng)
        means, deviations = self.gaussians(x, width)
        return scatter(means, deviations, rng.standard_normal((decisions, draws, *means.shape)))

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        moments = self.regression.moments(x)
        return moments[0], width * np.sqrt(moments[1])
