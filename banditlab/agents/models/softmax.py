"""A network for problems in which exactly one arm pays in each round, as in classification.

Its chances for the arms sum to 1, so each round teaches it about every arm. Nothing tells an agent
that a problem is of this kind: the blend trusts this member only as far as it predicts well.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.kernels import softmax
from banditlab.agents.memory import History
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.members import Lesson, Predictor, Trained, played
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.fused import FusedNetwork
from banditlab.agents.models.networks.network import Batch, Network, Objective
from banditlab.agents.models.training import Targets, Trainer, TrainerConfig


@dataclass(frozen=True, kw_only=True)
class SoftmaxNetworkConfig(NetworkConfig):
    def _build(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        return _SoftmaxNetwork(self._weights(inputs, outputs, rng))


class _SoftmaxNetwork(FusedNetwork):
    """Its outputs are each arm's log odds."""

    def forward(self, flat: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return softmax.log_odds(flat, self.sizes, inputs, self.sizes[-1])

    def fill_gradient(self, flat: np.ndarray, batch: Batch, likelihood: Likelihood) -> np.ndarray:
        rounds = batch.inputs, batch.outputs, batch.targets, batch.weights
        return softmax.fill_gradient(flat, self.sizes, *rounds, self.gradient)


@dataclass(frozen=True)
class SoftmaxConfig:
    trainer: TrainerConfig

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Softmax":
        return Softmax(Trainer(self.trainer, features, arms, rng), arms)

    def size(self, features: int, arms: int) -> int:
        return 0


@dataclass(frozen=True)
class Softmax(Trained):
    trainer: Trainer
    arms: int
    """At the last refit. One that was added since has yet to take its share."""
    offset: float = 0.0
    assumes_one_winner = True

    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        if lesson.likelihood.has_noise:
            return self, np.zeros((2, len(new)))
        self.trainer.note_errors(new.slots, np.full(len(new), 0.5))
        return self, played(_Shifted(self.trainer.network, self.arms, self.offset)(x), new.arms)

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        self.trainer.keep_only(lesson.history)
        return replace(self, arms=lesson.history.memory.arm_count, offset=lesson.likelihood.offset)

    def train(self, lesson: Lesson, count: int) -> None:
        if not lesson.likelihood.has_noise:
            self.trainer.train(lesson.history, count, *self._task(lesson), lesson.rng)

    def pretrain(self, lesson: Lesson, held_out: History) -> None:
        if not lesson.likelihood.has_noise:
            self.trainer.pretrain(lesson.history, held_out, *self._task(lesson), lesson.rng)

    def predictor(self, share: float) -> Predictor | None:
        if share <= tuned.LEAST_SHARE:
            return None
        return _Shifted(self.trainer.frozen(), self.arms, self.offset)

    def _task(self, lesson: Lesson) -> tuple[Targets, Objective]:
        likelihood = replace(lesson.likelihood, offset=0.0)
        objective = Objective(likelihood, 0.0, lesson.history.total_weight)
        return lambda x, rounds: likelihood.targets(rounds.rewards), objective


@dataclass(frozen=True)
class _Shifted(Predictor):
    network: Any
    arms: int
    offset: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        weights = self.network.weights.mu, self.network.sizes
        return softmax.log_odds(*weights, x, max(self.arms, 1)) - self.offset

    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        moments[0] = self(x)
