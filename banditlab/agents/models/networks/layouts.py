"""Arm layouts: how a network gives a value for each arm."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from banditlab.agents.models.networks.network import Batch, Network, Objective, copy_with


class ArmLayout(Protocol):
    def __call__(self, build: Callable[[int, int], Network], features: int, arms: int) -> Network:
        """A network from features to arms, given a way to build one from inputs to outputs."""


def output_for_each_arm(build: Callable[[int, int], Network], features: int, arms: int) -> Network:
    return build(features, arms)


class ArmAsInput(Network):
    """The paper's layout: a network that reads features and a one-hot arm, and gives one value."""

    def __init__(self, build: Callable[[int, int], Network], features: int, arms: int) -> None:
        self.inner, self.one_hot = build(features + arms, 1), np.eye(arms, dtype=np.float32)
        self.is_random = self.inner.is_random

    @property
    def state(self) -> Any:
        return self.inner.state

    @state.setter
    def state(self, state: Any) -> None:
        self.inner.state = state

    @property
    def noise(self) -> float:
        return self.inner.noise

    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        self.inner.start_from(tensors)

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return self.inner.mean(self._with_every_arm(inputs)).reshape(len(inputs), -1)

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        values = self.inner.sample(self._with_every_arm(inputs), draws, rng)
        return values.reshape(draws, len(inputs), -1)

    def moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Most of a draw's noise moves all the arms alike, which sways no choice."""
        values = self.sample(inputs, 32 if self.is_random else 1, np.random.default_rng(0))
        return self.mean(inputs), (values - values.mean(axis=2, keepdims=True)).std(axis=0)

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        inputs = np.concatenate([batch.inputs, self.one_hot[batch.outputs]], axis=1)
        batch = batch._replace(inputs=inputs, outputs=np.zeros_like(batch.outputs))
        return self.inner.train(batch, objective, rng)

    def frozen(self) -> Network:
        return copy_with(self, inner=self.inner.frozen())

    def _with_every_arm(self, inputs: np.ndarray) -> np.ndarray:
        arms = np.tile(self.one_hot, (len(inputs), 1))
        return np.concatenate([inputs.repeat(len(self.one_hot), axis=0), arms], axis=1)
