"""What a learner and an exploration rule ask of a value model, and the usual one."""

from abc import ABC, abstractmethod

import numpy as np

from banditlab.agents.learning.replay import Minibatch
from banditlab.agents.learning.rewards import RewardScale
from banditlab.agents.models.linear import LinearModel, Rounds
from banditlab.agents.models.network import Batch, Network, Objective
from banditlab.agents.vector_math import kernel

_SPREAD_DRAWS = 64
_SPREAD_ROWS = 4096  # at a time, to bound the scratch memory


class ValueModel(ABC):
    """Takes scaled features, and gives values in reward units."""

    arms: int
    refit_growth = 0.5
    """It is refitted whenever this share of the rounds in memory has been added."""

    @abstractmethod
    def mean(self, features: np.ndarray) -> np.ndarray:
        """Rows × arms."""

    @abstractmethod
    def spread(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The posterior deviation of `mean`."""

    @abstractmethod
    def draw(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × arms from the posterior, for a single row."""

    @abstractmethod
    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        """Take in one round, and return its surprise and its novelty.

        Novelty is the share of the prediction's variance that is owed to unsure linear weights.
        Surprise is the squared error, less that share.
        """

    @abstractmethod
    def rescale(self, scale: RewardScale) -> None: ...

    @abstractmethod
    def refit(self, rounds: Rounds) -> None:
        """Work out afresh whatever `observe` accumulates."""

    @abstractmethod
    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        """Take one gradient step, and return the minibatch's errors."""


class SummedValues(ValueModel):
    """For each arm, a linear path plus a network that learns what the path misses.

    `width` multiplies the linear path's posterior deviation, and `temperature` the noise variance
    in a Bayesian network's ELBO.
    """

    saved = ("linear", "network", "scale")

    def __init__(
        self,
        arms: int,
        linear: LinearModel | None,
        network: Network,
        *,
        width: float = 0.0,
        temperature: float = 0.0,
    ) -> None:
        self.arms, self.linear, self.network = arms, linear, network
        self.width, self.temperature = width, temperature
        self.scale = RewardScale(origin=0.0, unit=1.0, noise=1.0, novel_noise=np.ones(arms))

    def rescale(self, scale: RewardScale) -> None:
        self.scale = scale

    def mean(self, features: np.ndarray) -> np.ndarray:
        return self._linear_moments(features)[0] + self._in_rewards(self.network.mean(features))

    def spread(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        spread = self.width * self.scale.novel_noise * self._linear_moments(features)[1]
        if not self.network.is_random:
            return spread
        seed = rng.integers(2**63)  # the same weights for every chunk
        by_network = [
            self.network.draw_rows(chunk, _SPREAD_DRAWS, np.random.default_rng(seed)).std(0, ddof=1)
            for chunk in np.split(features, range(_SPREAD_ROWS, len(features), _SPREAD_ROWS))
        ]
        return np.hypot(spread, self._in_rewards(np.concatenate(by_network)))

    def draw(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return _add_up(
            self._linear_moments(features),
            self.width,
            self.scale.novel_noise,
            rng.standard_normal((draws, self.arms)),
            self.scale.unit,
            self.network.draw(features, draws, rng),
        )

    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        residual, variance = (
            self.linear.observe(features, arm, reward)
            if self.linear
            else (reward - self.scale.origin, 1.0)
        )
        error = residual - self.scale.unit * float(self.network.mean(features)[0, arm])
        return error**2 / variance, 1 - 1 / variance

    def refit(self, rounds: Rounds) -> None:
        if self.linear:
            self.linear.refit(rounds, self.scale.origin)

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        scale = self.scale
        residuals = (
            self.linear.residuals(batch.features, batch.arms, batch.rewards)
            if self.linear
            else batch.rewards - scale.origin
        )
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        objective = Objective(self.temperature * (scale.noise / scale.unit) ** 2, batch.rounds)
        targets = Batch(
            batch.features, batch.arms, residuals / scale.unit, batch.weights, batch.slots
        )
        return self.network.train(targets, objective, rng) * scale.unit

    def _linear_moments(self, features: np.ndarray) -> np.ndarray:
        if self.linear:
            return self.linear.moments(features)
        moments = np.zeros((2, len(features), self.arms))
        moments[0] = self.scale.origin
        return moments

    def _in_rewards(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale.unit * outputs.astype(float)


@kernel
def _add_up(
    linear: np.ndarray,
    width: float,
    noise: np.ndarray,
    normals: np.ndarray,
    unit: float,
    outputs: np.ndarray,
) -> np.ndarray:
    for draw in range(len(normals)):
        for arm in range(len(noise)):
            stray = width * noise[arm] * linear[1, 0, arm] * normals[draw, arm]
            normals[draw, arm] = linear[0, 0, arm] + stray + unit * outputs[draw, arm]
    return normals
