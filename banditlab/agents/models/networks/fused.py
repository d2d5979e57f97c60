"""The default network on the CPU, with gradients written out by hand and compiled."""

import numpy as np

from banditlab.agents.kernels import mlp
from banditlab.agents.kernels.vector_math import new_key
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.networks.network import (
    Batch,
    Network,
    NetworkState,
    Objective,
    copy_with,
)
from banditlab.agents.models.networks.weights import GaussianWeights, PointWeights


class FusedNetwork(Network):
    """A ReLU network. Another architecture has its own `forward` and `fill_gradient`."""

    def __init__(self, weights: PointWeights) -> None:
        self.weights, self.sizes, self.is_random = weights, weights.layers.sizes, weights.is_random
        self.gradient = np.zeros_like(weights.mu)

    @property
    def state(self) -> NetworkState:
        return self.weights.state

    @state.setter
    def state(self, state: NetworkState) -> None:
        self.weights.state = state

    @property
    def noise(self) -> float:
        return float(self.weights.noise_variance)

    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        self.weights.start_from(tensors)

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return self.forward(self.weights.mu, inputs)

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        if not self.is_random:
            return super().sample(inputs, draws, rng)
        return np.array([self.forward(self.weights.sample(rng), inputs) for _ in range(draws)])

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        flat = self.weights.draw(rng)
        if self.weights.wants_curvature:
            self.fill_curvature(flat, batch, objective.likelihood, rng)
            self.weights.add_curvature(self.gradient, objective)
        errors = self.fill_gradient(flat, batch, objective.likelihood)
        self.weights.step(self.gradient, objective)
        return errors

    def frozen(self) -> Network:
        return copy_with(self, weights=self.weights.frozen())

    def forward(self, flat: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return mlp.forward(flat, self.sizes, inputs)

    def fill_gradient(self, flat: np.ndarray, batch: Batch, likelihood: Likelihood) -> np.ndarray:
        """Set `gradient` to that of the loss at these weights, and return the errors."""
        inputs, outputs = batch.inputs, batch.outputs
        values, activations = mlp.forward_minibatch(flat, self.sizes, inputs, outputs)
        errors = likelihood.slope(values, batch.targets)
        slopes = batch.weights * errors
        mlp.backward(flat, self.sizes, inputs, outputs, activations, slopes, self.gradient)
        return errors

    def fill_curvature(
        self, flat: np.ndarray, batch: Batch, likelihood: Likelihood, rng: np.random.Generator
    ) -> None:
        """Set `gradient` to the diagonal of the loss's Gauss-Newton matrix."""
        rows = flat, self.sizes, batch.inputs, batch.outputs
        values, activations = mlp.forward_minibatch(*rows)
        shares = (batch.weights * likelihood.curvature(values)).astype(float)
        mlp.gauss_newton(*rows, activations, shares, self.gradient)


class FusedBayes(FusedNetwork):
    """With a Gaussian for each weight, a ReLU network can decide without drawing them all."""

    weights: GaussianWeights

    def draw(
        self, inputs: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        if len(inputs) > 1:
            return super().draw(inputs, decisions, draws, rng)
        weights = self.weights.mu, self.weights.variance, self.sizes
        values = mlp.draw_one_row(*weights, inputs[0], decisions * draws, new_key(rng))
        return values.reshape(decisions, draws, 1, -1)

    def moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """To first order: a unit passes on its input's variance wherever its mean is above 0."""
        layers = self.weights.layers
        pairs = zip(
            layers.matrices(self.weights.mu), layers.matrices(self.weights.variance), strict=True
        )
        mu, own = next(pairs)
        mean, variance = inputs @ mu[:-1] + mu[-1], inputs**2 @ own[:-1] + own[-1]
        for mu, own in pairs:
            mean, variance = np.maximum(mean, 0), variance * (mean > 0)
            variance = (mean**2 + variance) @ own[:-1] + variance @ mu[:-1] ** 2 + own[-1]
            mean = mean @ mu[:-1] + mu[-1]
        return mean, np.sqrt(variance)
