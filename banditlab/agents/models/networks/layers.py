"""Dense layers in one flat vector, as the kernels read them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from banditlab.agents.kernels import mlp
from banditlab.agents.state import require_array


class Layers:
    """Each layer is inputs × outputs weights, with its biases as one more row."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = np.array(sizes)
        self.spans: list[tuple[slice, int]] = []
        """Where each layer lies, and its number of inputs."""
        self.length = 0
        for inputs, outputs in pairwise(sizes):
            start, self.length = self.length, self.length + (inputs + 1) * outputs
            self.spans.append((slice(start, self.length), inputs))

    def matrices(self, flat: np.ndarray) -> list[np.ndarray]:
        return [flat[span].reshape(inputs + 1, -1) for span, inputs in self.spans]

    def starting_weights(
        self, rng: np.random.Generator, bound: float = 1.5, last: float = 0.1
    ) -> np.ndarray:
        """By default the last layer starts small, so an untrained network adds little."""
        flat = np.empty(self.length)
        for span, inputs in self.spans:
            flat[span] = rng.uniform(-bound, bound, span.stop - span.start) / np.sqrt(inputs)
        flat[self.spans[-1][0]] *= last
        return flat.astype(np.float32)

    def tensors(self, flat: np.ndarray, suffix: str = "") -> dict[str, np.ndarray]:
        """Views of `flat`, named and shaped as in a torch `Sequential` with activations between."""
        views = {}
        for index, matrix in enumerate(self.matrices(flat)):
            views[f"{2 * index}.weight{suffix}"] = matrix[:-1].T
            views[f"{2 * index}.bias{suffix}"] = matrix[-1]
        return views


@dataclass(frozen=True)
class HiddenLayers:
    """A copy of a ReLU network's hidden layers: the flat means and variances of their weights."""

    config: Layers
    mu: np.ndarray
    variance: np.ndarray

    @classmethod
    def zeros(cls, layers: Layers) -> Self:
        return cls(layers, np.zeros(layers.length, np.float32), np.zeros(layers.length, np.float32))

    def copied_from(self, tensors: dict[str, np.ndarray]) -> Self:
        layers, mu, rho = self.config, np.zeros_like(self.mu), np.full_like(self.mu, -np.inf)
        if "0.weight" in tensors:
            copy_into(layers.tensors(mu), tensors)
        else:
            copy_into(layers.tensors(mu, "_mu") | layers.tensors(rho, "_rho"), tensors)
        return type(self)(layers, mu, np.logaddexp(0, rho) ** 2)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The last layer's units, with each weight at its mean."""
        for layer in self.config.matrices(self.mu):
            x = x @ layer[:-1]
            x += layer[-1]
            np.maximum(x, 0, out=x)
        return x

    def moments(self, x: np.ndarray) -> np.ndarray:
        return mlp.last_hidden_layer(self.mu, self.variance, self.config.sizes, x)


def copy_into(views: dict[str, np.ndarray], saved: dict[str, np.ndarray]) -> None:
    for name, view in views.items():
        require_array(saved[name], view.shape, view.dtype)
        view[...] = saved[name]
