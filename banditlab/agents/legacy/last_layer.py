"""`neural-linear,model=summed`, which is what version 1 saved as `neural-linear`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from banditlab.agents import parts
from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import History
from banditlab.agents.models.model import Model, Posterior
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.layers import HiddenLayers, Layers
from banditlab.agents.models.summed import Summed, SummedConfig


def parts_for(options: Any, inputs: Inputs, network: NetworkConfig) -> parts.Parts:
    body = SummedConfig(None, options.noise_pseudocount, parts.trainer(options, network))
    head = SummedConfig(options.ridge, options.noise_pseudocount)
    model = LastLayerConfig(body, head, options.hidden, options.linear)
    return parts.Parts(parts.scaler(options, inputs), model, parts.thompson(options))


@dataclass(frozen=True)
class LastLayerConfig:
    body: SummedConfig
    head: SummedConfig
    hidden: tuple[int, ...]
    with_inputs: bool
    """Whether the head reads the features as well as the last hidden layer."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "LastLayer":
        head = self.head.build(self._regressors(features), arms, rng)
        hidden = HiddenLayers.zeros(Layers([features, *self.hidden]))
        return LastLayer(self, head, self.body.build(features, arms, rng), hidden)

    def size(self, features: int, arms: int) -> int:
        return self.body.size(features, arms) + self.head.size(self._regressors(features), arms)

    def _regressors(self, features: int) -> int:
        return self.hidden[-1] + features * self.with_inputs


@dataclass(frozen=True)
class LastLayer(Model):
    """A ridge regression on a network's last hidden layer, as that was at the last refit."""

    config: LastLayerConfig
    head: Summed
    body: Summed
    hidden: HiddenLayers

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        head, expected = self.head.update(self._for_head(history), count, rng)
        return replace(self, head=head, body=self.body.update(history, count, rng)[0]), expected

    def refit(self, history: History, rng: np.random.Generator) -> Self:
        assert self.body.trainer
        hidden = self.hidden.copied_from(self.body.trainer.network.state.tensors)
        model = replace(self, body=self.body.refit(history, rng), hidden=hidden)
        return replace(model, head=self.head.refit(model._for_head(history), rng))

    def train(self, history: History, count: int, rng: np.random.Generator) -> None:
        self.body.train(history, count, rng)

    def pretrain(self, history: History, held_out: History, rng: np.random.Generator) -> Self:
        return replace(self, body=self.body.pretrain(history, held_out, rng))

    def posterior(self) -> Posterior:
        return _ThroughBody(self.head.posterior(), self._regressors)

    def _regressors(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([self.hidden(x), x]) if self.config.with_inputs else self.hidden(x)

    def _for_head(self, history: History) -> History:
        return replace(history, scaler=lambda rows: self._regressors(history.scaler(rows)))


@dataclass(frozen=True)
class _ThroughBody(Posterior):
    head: Posterior
    regressors: Callable[[np.ndarray], np.ndarray]

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.head.mean(self.regressors(x))

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.head.std(self.regressors(x), rng)

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.head.sample(self.regressors(x), draws, rng)

    def draw(self, x: np.ndarray, *how: Any) -> np.ndarray:
        return self.head.draw(self.regressors(x), *how)

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray] | None:
        return self.head.gaussians(self.regressors(x), width)
