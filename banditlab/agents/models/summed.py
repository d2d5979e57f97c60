"""For each arm, a linear path plus a network that learns what the path misses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.kernels.linear import add_up_draws
from banditlab.agents.models.likelihoods.gaussian import Gaussian
from banditlab.agents.models.linear import LinearModel, LinearState
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.network import Batch, Network, NoNetwork, Objective
from banditlab.agents.models.values import Chunks, Minibatch, RewardScale, ValueModel
from banditlab.errors import UsageError

# A regression costs arms × features² in memory, and in time each round.
_MOST_BESIDE_A_NETWORK = 2**22
_MOST_ALONE = 2**25


@dataclass(frozen=True)
class SummedConfig:
    ridge: float | None
    """None for no linear path."""
    network: NetworkConfig | None = None
    posterior_scale: float = 0.0
    """Multiplies the linear path's posterior deviation."""
    temperature: float = 0.0
    """Multiplies the noise variance in a Bayesian network's ELBO."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "SummedValues":
        linear = None
        if self.ridge is not None:
            linear = LinearModel(self._regressors(features, arms), arms, self.ridge)
        network = self.network.build(features, arms, rng) if self.network else NoNetwork(arms)
        return SummedValues(arms, linear, network, self.posterior_scale, self.temperature)

    def size(self, features: int, arms: int) -> int:
        linear = 0 if self.ridge is None else arms * self._regressors(features, arms) ** 2
        return linear + (self.network.size(features, arms) if self.network else 0)

    def _regressors(self, features: int, arms: int) -> int:
        if self.network:  # a path that is too large keeps only its intercepts
            return features if arms * features**2 <= _MOST_BESIDE_A_NETWORK else 0
        if arms * features**2 > _MOST_ALONE:
            raise UsageError(
                f"a regression on {features:,} features for {arms:,} arms is too large (arms × "
                f"features² may be {_MOST_ALONE:,}); use fewer features, or bbb-thompson"
            )
        return features


@dataclass
class SummedState:
    linear: LinearState | None
    network: Any
    scale: RewardScale


class SummedValues(ValueModel):
    likelihood = Gaussian()

    def __init__(
        self,
        arms: int,
        linear: LinearModel | None,
        network: Network,
        posterior_scale: float = 0.0,
        temperature: float = 0.0,
    ) -> None:
        self.arms, self.linear, self.network = arms, linear, network
        self.posterior_scale, self.temperature = posterior_scale, temperature
        self.scale = RewardScale(origin=0.0, unit=1.0, noise=1.0, novel_noise=np.ones(arms))

    @property
    def state(self) -> SummedState:
        linear = self.linear.state if self.linear else None
        return SummedState(linear, self.network.state, self.scale)

    @state.setter
    def state(self, state: SummedState) -> None:
        if self.linear and state.linear:
            self.linear.state = state.linear
        self.network.state, self.scale = state.network, state.scale

    def rescale(self, scale: RewardScale) -> None:
        self.scale = scale

    def mean(self, features: np.ndarray) -> np.ndarray:
        return self._linear_moments(features)[0] + self._in_rewards(self.network.mean(features))

    def std(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        by_path = self._noise() * self._linear_moments(features)[1]
        return np.hypot(by_path, self._in_rewards(self.network.std(features, rng)))

    def sample(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        mean, deviation = self._linear_moments(features)
        if self.linear and len(features) > 1:
            strays = self.linear.strays(features, draws, rng)
        else:
            strays = deviation * rng.standard_normal((draws, 1, self.arms))
        by_network = self._in_rewards(self.network.sample(features, draws, rng))
        return mean + self._noise() * strays + by_network

    def draw(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        return add_up_draws(
            self._linear_moments(features),
            self._noise(),
            rng.standard_normal((decisions, draws, len(features), self.arms)),
            self.scale.unit,
            self.network.draw(features, decisions, draws, rng),
        )

    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if self.network.is_random and not (self.linear and self.posterior_scale):
            return None
        mean, deviation = self._linear_moments(features)
        outputs, spread = map(self._in_rewards, self.network.moments(features, rng))
        return mean + outputs, np.hypot(self._noise() * deviation, spread)

    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        if self.linear:
            residual, variance = self.linear.observe(features, arm, reward)
        else:
            residual, variance = reward - self.scale.origin, 1.0
        error = residual - self.scale.unit * float(self.network.mean(features)[0, arm])
        return error**2 / variance, 1 - 1 / variance

    def refit(self, chunks: Chunks) -> None:
        if self.linear:
            self.linear.refit(chunks, self.scale.origin)

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        scale = self.scale
        if self.linear:
            residuals = self.linear.residuals(batch.features, batch.arms, batch.rewards)
        else:
            residuals = batch.rewards - scale.origin
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        variance = self.temperature * (scale.noise / scale.unit) ** 2
        objective = Objective(self.likelihood, variance, batch.rounds)
        targets = Batch(
            batch.features, batch.arms, residuals / scale.unit, batch.weights, batch.slots
        )
        return self.network.train(targets, objective, rng) * scale.unit

    def _noise(self) -> np.ndarray:
        return self.posterior_scale * self.scale.novel_noise

    def _linear_moments(self, features: np.ndarray) -> np.ndarray:
        if self.linear:
            return self.linear.moments(features)
        moments = np.zeros((2, len(features), self.arms))
        moments[0] = self.scale.origin
        return moments

    def _in_rewards(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale.unit * outputs.astype(float)
