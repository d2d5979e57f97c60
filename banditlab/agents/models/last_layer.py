"""The neural-linear value model (Riquelme, Tucker and Snoek 2018, arXiv:1802.09127)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.kernels import mlp
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.summed import SummedConfig, SummedState, SummedValues
from banditlab.agents.models.values import History, Minibatch, ValueModel


@dataclass(frozen=True)
class LastLayerConfig:
    body: NetworkConfig
    head: SummedConfig
    with_inputs: bool
    """Whether the head reads the features as well as the last hidden layer."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "LastLayerValues":
        body = SummedConfig(None, self.head.prior_count, self.body).build(features, arms, rng)
        head = self.head.build(self._regressors(features), arms, rng)
        return LastLayerValues(body, head, self.with_inputs)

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

    notes, likelihood = SummedValues.notes, SummedValues.likelihood

    def __init__(self, body: SummedValues, head: SummedValues, with_inputs: bool) -> None:
        self.arms, self.head, self.with_inputs = head.arms, head, with_inputs
        self.body, self.network = body, body.network
        self.weights = self.network.weights
        self.frozen = self.weights.mu.copy()

    @property
    def state(self) -> LastLayerState:
        return LastLayerState(self.head.state, self.body.state, self.frozen)

    @state.setter
    def state(self, state: LastLayerState) -> None:
        self.head.state, self.body.state, self.frozen = state.head, state.body, state.frozen

    def rescale(self, origin: float, unit: float) -> None:
        self.head.rescale(origin, unit)
        self.body.rescale(origin, unit)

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

    def draw_together(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self.head.draw_together(self._regressors(features), decisions, draws, rng)

    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        return self.head.gaussians(self._regressors(features), rng)

    def observe(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> ArrayLike:
        return self.head.observe(self._regressors(features), arms, rewards)

    def refit_gap(self, rounds: int) -> int:
        return rounds // 5

    def refit(self, history: History, rng: np.random.Generator) -> None:
        self.frozen = self.weights.mu.copy()
        through_body = replace(history, features=lambda at: self._regressors(history.features(at)))
        self.head.refit(through_body, rng)

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        return self.body.train(batch, rng)

    def network_loss(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> float:
        return self.body.network_loss(features, arms, rewards)

    def _regressors(self, features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(mlp.forward(self.frozen, self.weights.layers.sizes[:-1], features), 0)
        return np.concatenate([hidden, features], axis=1) if self.with_inputs else hidden
