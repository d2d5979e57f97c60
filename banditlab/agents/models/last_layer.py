"""The neural-linear value model (Riquelme, Tucker and Snoek 2018, arXiv:1802.09127)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.kernels import mlp
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.fused import FusedNetwork
from banditlab.agents.models.summed import SummedConfig, SummedState, SummedValues
from banditlab.agents.models.values import Chunks, Minibatch, RewardScale, ValueModel


@dataclass(frozen=True)
class LastLayerConfig:
    body: NetworkConfig
    head: SummedConfig
    with_inputs: bool
    """Whether the head reads the features as well as the last hidden layer."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "LastLayerValues":
        network: Any = self.body.build(features, arms, rng)
        head = self.head.build(self._regressors(features), arms, rng)
        return LastLayerValues(network, head, self.with_inputs)

    def size(self, features: int, arms: int) -> int:
        return self.body.size(features, arms) + self.head.size(self._regressors(features), arms)

    def _regressors(self, features: int) -> int:
        return self.body.hidden[-1] + (features if self.with_inputs else 0)


@dataclass
class LastLayerState:
    head: SummedState
    body: SummedState
    frozen: np.ndarray


class LastLayerValues(ValueModel):
    """A regression on the last hidden layer of a network that is trained on the same rewards.

    It reads a copy of the network taken at the last refit, so that its sums stay valid.
    """

    refit_growth = 0.2

    def __init__(self, network: FusedNetwork, head: SummedValues, with_inputs: bool) -> None:
        self.arms, self.head, self.with_inputs = head.arms, head, with_inputs
        self.weights, self.body = network.weights, SummedValues(head.arms, None, network)
        self.frozen = self.weights.mu.copy()

    @property
    def state(self) -> LastLayerState:
        return LastLayerState(self.head.state, self.body.state, self.frozen)

    @state.setter
    def state(self, state: LastLayerState) -> None:
        self.head.state, self.body.state, self.frozen = state.head, state.body, state.frozen

    def rescale(self, scale: RewardScale) -> None:
        self.head.rescale(scale)
        self.body.rescale(scale)

    def mean(self, features: np.ndarray) -> np.ndarray:
        return self.head.mean(self._regressors(features))

    def std(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.head.std(self._regressors(features), rng)

    def sample(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.head.sample(self._regressors(features), draws, rng)

    def draw(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self.head.draw(self._regressors(features), decisions, draws, rng)

    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        return self.head.gaussians(self._regressors(features), rng)

    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        return self.head.observe(self._regressors(features), arm, reward)

    def refit(self, chunks: Chunks) -> None:
        self.frozen = self.weights.mu.copy()
        self.head.refit((self._regressors(rows), arms, rewards) for rows, arms, rewards in chunks)

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        return self.body.train(batch, rng)

    def _regressors(self, features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(mlp.forward(self.frozen, self.weights.layers.sizes[:-1], features), 0)
        return np.concatenate([hidden, features], axis=1) if self.with_inputs else hidden
