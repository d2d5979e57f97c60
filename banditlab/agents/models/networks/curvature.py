"""A mean-field network whose σ is set from curvature, as in VOGN (Khan et al. 2018).

Under a Gaussian prior, the ELBO is stationary in σ where

    1 / σ² = 1 / prior variance + rounds × curvature / noise variance,

and the curvature is the expected second derivative of a round's loss in that weight. Gradient
descent takes very long to get there. This goes straight to it, from a running Gauss-Newton
estimate. The means follow the ELBO's gradient as usual. `banditlab.nn.fit_sigma` does the same.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from banditlab.agents.kernels import mlp
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.fused import FusedBayes
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.network import Batch, Network, Objective
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.models.networks.weights import GaussianWeights

_PERIOD, _RATE = 4, 0.02  # of the curvature's running mean, in minibatches


class InverseTime(Point):
    def decay(self, steps: int) -> float:
        """The gradients are noisy, so a constant step size would keep the means from settling."""
        return super().decay(steps) * max(1 / (1 + steps / 2000), 0.05)


@dataclass(frozen=True, kw_only=True)
class CurvatureConfig(NetworkConfig):
    prior_variance: float
    """Times a layer's inputs. The prior's means are the starting weights."""
    noise_pseudocount: float
    drawn: Literal["all", "last", "none"]

    def _build(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        """Large output weights pass the hidden layers' noise on to an arm that is seldom played.

        The last hidden units come in twins with opposite output weights, so every value starts at
        0. Otherwise the random start would decide where an arm is tried, and not the posterior.
        """
        layers = self._layers(inputs, outputs)
        start = layers.starting_weights(rng, bound=3.4, last=3.0)
        *hidden, last = layers.matrices(start)
        half = (len(last) - 1) // 2 if hidden else 0
        last[half : 2 * half], last[2 * half :] = -last[:half], 0
        for layer in hidden[-1:]:
            layer[:, half : 2 * half] = layer[:, :half]
        return CurvatureNetwork(_Weights(layers, start, self))


class _Weights(GaussianWeights):
    def __init__(self, layers: Layers, start: np.ndarray, prior: CurvatureConfig) -> None:
        super().__init__(layers, start, prior.posterior)
        self.prior, self.curvature, self.precision = prior, 0 * start, 0 * start
        for span, inputs in layers.spans:
            self.precision[span] = inputs / prior.prior_variance
        self.set_variance(0.0)

    def set_variance(self, rounds_over_noise: float) -> None:
        if self.prior.drawn != "none":
            np.reciprocal(self.precision + f32(rounds_over_noise) * self.curvature, self.variance)
        self._refresh()

    def _refresh(self) -> None:
        np.sqrt(self.variance, self.sigma)

    def _tensors(self) -> dict[str, np.ndarray]:
        parts = {"_mu": self.mu, "_variance": self.variance, "_curvature": self.curvature}
        return {
            k: v for name, flat in parts.items() for k, v in self.layers.tensors(flat, name).items()
        }


class CurvatureNetwork(FusedBayes):
    weights: _Weights

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        weights, rounds, count = (
            self.weights,
            objective.rounds,
            self.weights.prior.noise_pseudocount,
        )
        noise = objective.variance + 2 * count / (rounds + count)
        drawn = weights.draw(rng), self.sizes, batch.inputs, batch.outputs
        values, activations = mlp.forward_minibatch(*drawn)
        if not weights.steps % _PERIOD:
            mlp.gauss_newton(*drawn, activations, batch.weights, self.gradient)
            rate = max(_RATE, 1 / (1 + weights.steps / _PERIOD))
            weights.curvature += f32(rate) * (self.gradient - weights.curvature)
            weights.set_variance(rounds / noise)
        errors = values - batch.targets
        mlp.backward(*drawn, activations, batch.weights * errors, self.gradient)
        weights.step_towards_anchor(self.gradient, noise / rounds / weights.prior.prior_variance)
        return errors

    def frozen(self) -> Network:
        twin = super().frozen()
        if self.weights.prior.drawn == "last":
            hidden = slice(self.weights.layers.spans[-1][0].start)
            twin.weights.variance[hidden] = twin.weights.sigma[hidden] = 0  # type: ignore[attr-defined]
        return twin
