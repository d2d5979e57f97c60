"""The network and the first plays that two agents of Riquelme, Tucker and Snoek 2018 share.

"Deep Bayesian bandits showdown" (arXiv:1802.09127). Rewards stay in their own units.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from banditlab.agents.inputs import Inputs
from banditlab.agents.kernels import mlp
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.memory import History
from banditlab.agents.models.model import require_finite
from banditlab.agents.policies.floor import Floor
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.published.algorithm import PublishedNetworkOptions, ReplayAlgorithm


class ShowdownOptions(PublishedNetworkOptions):
    largest_norm: ClassVar = 5.0  # of a gradient

    hidden: tuple[PositiveInt, ...] = (50,)
    """Widths of the hidden layers."""
    warmup: NonNegativeInt = 2
    """Plays that every arm gets first."""
    period: PositiveInt = 50
    """t_f: rounds between trainings."""
    steps: PositiveInt = 100
    """t_s: minibatches in each training."""
    batch_size: PositiveInt = 512
    """Rounds in a minibatch."""
    learning_rate: PositiveFloat = 0.1
    """RMSProp's step size at the start of each training."""
    decay: NonNegativeFloat = 0.5
    """After s minibatches, the step size is divided by 1 + decay × s."""
    memory: PositiveInt = 100_000
    """How many of the latest rounds are learned from."""


class Showdown(ReplayAlgorithm):
    def policy(self) -> Policy:
        plays, warmup = self.rewards.plays, self.config.options.warmup
        if plays.min() >= warmup:
            return Thompson()
        return Floor(Thompson(), 0 * plays, (plays.clip(max=warmup), warmup))  # no arm is late


@dataclass(frozen=True)
class RMSNetwork:
    """A ReLU network with an output for each arm. A layer's last row is its biases."""

    layers: list[np.ndarray]
    mean_squares: list[np.ndarray]

    @classmethod
    def new(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Any:
        if options.network is not None:
            from banditlab.agents.published.own_network import OwnRMSNetwork  # it loads torch

            return OwnRMSNetwork(options, inputs, rng)
        sizes = [inputs.features, *options.hidden, inputs.outputs]
        layers = [rng.uniform(-0.3, 0.3, (a + 1, b)).astype(f32) for a, b in pairwise(sizes)]
        return cls(layers, [np.ones_like(layer) for layer in layers])

    @property
    def width(self) -> int:
        return len(self.layers[-1]) - 1

    def last_hidden_layer(self, x: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            x = np.maximum(x @ layer[:-1] + layer[-1], 0)
        return x

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.last_hidden_layer(x) @ self.layers[-1][:-1] + self.layers[-1][-1]

    def trained(self, history: History, options: Any, rng: np.random.Generator) -> "RMSNetwork":
        """RMSProp on the mean squared error of the arms that were played."""
        flat, squares = (np.concatenate(x, axis=None) for x in (self.layers, self.mean_squares))
        sizes = np.array([len(self.layers[0]) - 1, *(layer.shape[1] for layer in self.layers)])
        gradient = np.empty_like(flat)
        for step in range(options.steps):
            drawn = rng.integers(len(history), size=min(options.batch_size, len(history)))
            x, arms, rewards, weights = history[drawn].observations()
            values, activations = mlp.forward_minibatch(flat, sizes, x, arms)
            slopes = 2 * weights * (values - rewards) / weights.sum()
            largest = max(np.abs(slopes).max(), 1.0)  # so that no reward overflows float32
            mlp.backward(flat, sizes, x, arms, activations, slopes / largest, gradient)
            gradient *= min(largest, options.largest_norm / (float(np.linalg.norm(gradient)) or 1))
            squares += 0.1 * (gradient**2 + 1e-20 - squares)
            rate = options.learning_rate / (1 + options.decay * step)
            flat -= rate * gradient / np.sqrt(squares + 1e-10)
        require_finite(float(flat.sum()))
        return RMSNetwork(self._split(flat), self._split(squares))

    def _split(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = np.split(flat, np.cumsum([layer.size for layer in self.layers])[:-1])
        return [x.reshape(layer.shape) for x, layer in zip(parts, self.layers, strict=True)]
