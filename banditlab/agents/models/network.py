"""What a value model asks of a network, whichever engine runs it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-12  # the usual 1e-8 would swamp the gradients of ρ, which shrink as 1 / rounds


class Batch(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray
    """Which output each row's target is for."""
    targets: np.ndarray
    weights: np.ndarray
    """Each row's share of the mean squared error."""
    slots: np.ndarray
    """A number for each row that stays with its round."""


@dataclass(frozen=True)
class Objective:
    """A step lowers the negative ELBO, multiplied by `variance / rounds` to keep its size steady:

        Σ weight · error² / 2  +  variance / rounds · KL

    `variance` is the Gaussian likelihood's. Point weights have the anchored prior's penalty in
    place of the last term, from which `variance` cancels.
    """

    variance: float
    rounds: int


class Network(ABC):
    """Inputs are float32, rows × features."""

    is_random = False
    saved: tuple[str, ...] = ()

    @abstractmethod
    def mean(self, inputs: np.ndarray) -> np.ndarray:
        """Rows × outputs, with each weight at its mean."""

    @abstractmethod
    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × outputs. The rows of a draw share their weights."""

    def draw(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × outputs, for a single row."""
        return self.draw_rows(inputs, draws, rng)[:, 0]

    @abstractmethod
    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        """Take one Adam step, and return each row's error before it."""


class NoNetwork(Network):
    """Zero everywhere, for a model that is linear alone."""

    def __init__(self, outputs: int) -> None:
        self.outputs = outputs

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return np.zeros((len(inputs), self.outputs), np.float32)

    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return np.zeros((draws, len(inputs), self.outputs), np.float32)

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        return -batch.targets


class ActionAsInput(Network):
    """The paper's layout: a network that reads features and a one-hot arm, and gives one value."""

    saved = ("inner",)

    def __init__(self, inner: Network, arms: int) -> None:
        self.inner, self.one_hot = inner, np.eye(arms, dtype=np.float32)
        self.is_random = inner.is_random

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return self.inner.mean(self._with_every_arm(inputs)).reshape(len(inputs), -1)

    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        values = self.inner.draw_rows(self._with_every_arm(inputs), draws, rng)
        return values.reshape(draws, len(inputs), -1)

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        inputs = np.concatenate([batch.inputs, self.one_hot[batch.outputs]], axis=1)
        batch = batch._replace(inputs=inputs, outputs=np.zeros_like(batch.outputs))
        return self.inner.train(batch, objective, rng)

    def _with_every_arm(self, inputs: np.ndarray) -> np.ndarray:
        arms = np.tile(self.one_hot, (len(inputs), 1))
        return np.concatenate([inputs.repeat(len(self.one_hot), axis=0), arms], axis=1)


def starting_layers(sizes: list[int], rng: np.random.Generator) -> list[np.ndarray]:
    """For each layer, inputs × outputs weights with the biases as one more row.

    The last layer starts small, so that an untrained network adds little to a value.
    """
    layers = [
        rng.uniform(-1.5, 1.5, (inputs + 1, outputs)) / np.sqrt(inputs)
        for inputs, outputs in pairwise(sizes)
    ]
    layers[-1] *= 0.1
    return [layer.astype(np.float32) for layer in layers]
