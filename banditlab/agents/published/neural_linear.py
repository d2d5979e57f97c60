"""Neural Linear, from Riquelme, Tucker and Snoek 2018 (arXiv:1802.09127), section 3.

For each arm, a Bayesian linear regression on the network's last hidden layer z:

    Σ = (ZᵀZ + λI)⁻¹    μ = Σ ZᵀY    a = a₀ + t / 2    b = b₀ + (YᵀY − μᵀΣ⁻¹μ) / 2

A decision draws σ² from IG(a, b), and then β from N(μ, σ²Σ).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import History, Observations
from banditlab.agents.models.model import Posterior
from banditlab.agents.models.regression import Regression, require_room
from banditlab.agents.published.algorithm import PublishedAgent
from banditlab.agents.published.showdown import RMSNetwork, Showdown, ShowdownOptions
from banditlab.errors import UsageError


class NeuralLinearPaperOptions(ShowdownOptions):
    a0: float = Field(6.0, gt=1)
    """The shape of the inverse-gamma prior on the noise variance."""
    b0: PositiveFloat = 6.0
    """The scale of that prior, in the rewards' units squared."""
    ridge: PositiveFloat = 0.25
    """λ, the prior precision of the last layer's weights."""


@dataclass
class _Algorithm(Showdown):
    network: RMSNetwork
    regression: Regression
    """μ and Σ. Its intercept is one more unit of z, which is always 1."""
    a: np.ndarray
    b: np.ndarray

    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        network, ones = RMSNetwork.new(options, inputs, rng), np.ones(inputs.outputs)
        if not network.width:
            raise UsageError("network must end in an nn.Linear, whose inputs are regressed on")
        require_room(network.width, inputs.outputs)
        prior = Regression.prior(inputs.outputs, np.full(network.width + 1, 1 / options.ridge))
        return network, prior, options.a0 * ones, options.b0 * ones

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        if history := self.remember(new):
            self._refit(history, self.network.trained(history, self.config.options, rng))
            return
        z = self.network.last_hidden_layer(self.scaler(new.contexts))
        self.regression, (mean, variance, *_) = self.regression.updated(z, *new[1:])
        weight = new.weights[0] * (np.arange(len(self.a)) == new.arms[0])
        squared_error = (new.rewards[0] - mean[0]) ** 2 / (1 + new.weights[0] * variance[0])
        self.a, self.b = self.a + weight / 2, self.b + weight * squared_error / 2

    def _refit(self, history: History, network: RMSNetwork) -> None:
        """With a new z, every past round is regressed again."""
        options, fits, a, b = self.config.options, [], [], []
        variances = np.full(network.width + 1, 1 / options.ridge)
        for own in history.by_arm():
            z, y, weights = own.mapped(network.last_hidden_layer), own.rewards, own.weights
            fits.append(fit := Regression.solved(z, weights, weights * y, variances, intercept=0))
            squares = (
                weights @ (y - fit.means(z)[:, 0]) ** 2 + options.ridge * (fit.weights**2).sum()
            )
            a.append(options.a0 + weights.sum() / 2)
            b.append(options.b0 + squares / 2)
        self.network, self.regression = network, Regression.joined(fits)
        self.a, self.b = np.array(a), np.array(b)

    def posterior(self) -> Posterior:
        return _NormalInverseGamma(self.network, self.regression, self.a, self.b)


@dataclass(frozen=True)
class _NormalInverseGamma(Posterior):
    network: RMSNetwork
    regression: Regression
    a: np.ndarray
    b: np.ndarray

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.regression.means(self.network.last_hidden_layer(x))

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        variance = self.regression.moments(self.network.last_hidden_layer(x))[1]
        return np.sqrt(variance * self.b / (self.a - 1))

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        z, shape = self.network.last_hidden_layer(x), (draws, 1, len(self.a))
        if len(x) == 1:  # zᵀβ is Gaussian, so β itself need not be drawn
            mean, variance = self.regression.moments(z)
            departures = np.sqrt(variance) * rng.standard_normal(shape)
        else:
            mean, departures = self.regression.means(z), self.regression.departures(z, draws, rng)
        return mean + np.sqrt(self.b / rng.standard_gamma(self.a, shape)) * departures


class NeuralLinearPaper(PublishedAgent):
    """Neural Linear (Riquelme et al. 2018): Thompson sampling on a network's last hidden layer."""

    options_type, algorithm = NeuralLinearPaperOptions, _Algorithm
