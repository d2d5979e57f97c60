"""The neural-linear value model (Riquelme, Tucker and Snoek 2018, arXiv:1802.09127)."""

import numpy as np

from banditlab.agents.learning.replay import Minibatch
from banditlab.agents.learning.rewards import RewardScale
from banditlab.agents.models import mlp_kernels as mlp
from banditlab.agents.models.fused import FusedPlain
from banditlab.agents.models.linear import Rounds
from banditlab.agents.models.values import SummedValues, ValueModel


class LastLayerValues(ValueModel):
    """A regression on the last hidden layer of a network that is trained on the same rewards.

    It reads a copy of the network taken at the last refit, so that its sums stay valid.
    """

    refit_growth = 0.2
    saved = ("head", "body", "frozen")

    def __init__(self, network: FusedPlain, head: SummedValues, with_inputs: bool) -> None:
        self.arms, self.head, self.with_inputs = head.arms, head, with_inputs
        self.network, self.body = network, SummedValues(head.arms, None, network)
        self.frozen = network.mu.copy()

    def rescale(self, scale: RewardScale) -> None:
        self.head.rescale(scale)
        self.body.rescale(scale)

    def mean(self, features: np.ndarray) -> np.ndarray:
        return self.head.mean(self._regressors(features))

    def spread(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.head.spread(self._regressors(features), rng)

    def draw(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.head.draw(self._regressors(features), draws, rng)

    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        return self.head.observe(self._regressors(features), arm, reward)

    def refit(self, rounds: Rounds) -> None:
        self.frozen = self.network.mu.copy()
        self.head.refit((self._regressors(rows), arms, rewards) for rows, arms, rewards in rounds)

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        return self.body.train(batch, rng)

    def _regressors(self, features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(mlp.forward(self.frozen, self.network.sizes[:-1], features), 0)
        return np.concatenate([hidden, features], axis=1) if self.with_inputs else hidden
