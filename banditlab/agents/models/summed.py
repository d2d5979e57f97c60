"""For each arm, a ridge regression plus, if there is one, a network that learns what it misses."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.kernels.linear import scatter
from banditlab.agents.models.errors import PredictionErrors, RewardScale
from banditlab.agents.models.likelihoods.gaussian import Gaussian
from banditlab.agents.models.linear import Regression
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.network import Batch, NoNetwork, Objective
from banditlab.agents.models.values import History, Minibatch, ValueModel
from banditlab.errors import UsageError

_INTERCEPT_RIDGE = 0.01
_UNIT_PRECISION = np.ones(1)
_LONGEST_REFIT = 6e8  # in rounds × weights², about a twentieth of a second
# A regression costs arms × features² in memory, and in time each round.
_MOST_BESIDE_A_NETWORK = 2**22
_MOST_ALONE = 2**25


@dataclass(frozen=True)
class SummedConfig:
    ridge: float | None
    """None for no linear path."""
    prior_count: float
    """Imagined plays with a large error that start each arm's noise estimate."""
    network: NetworkConfig | None = None
    posterior_scale: float = 0.0
    """Multiplies the linear path's posterior deviation."""
    temperature: float = 0.0
    """Multiplies the noise variance in a Bayesian network's ELBO."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "SummedValues":
        return SummedValues(self, features, arms, rng)

    def size(self, features: int, arms: int) -> int:
        linear = 0 if self.ridge is None else arms * self.regressors(features, arms) ** 2
        return linear + (self.network.size(features, arms) if self.network else 0)

    def regressors(self, features: int, arms: int) -> int:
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
    linear: Regression | None
    network: Any
    errors: PredictionErrors
    scale: RewardScale


class SummedValues(ValueModel):
    """The regression's prior variance is the noise's over `ridge`, so it works in unit noise."""

    notes = 2
    """A round's squared error, less the share of it that unsure weights explain; and that share."""
    likelihood = Gaussian()

    def __init__(
        self, config: SummedConfig, features: int, arms: int, rng: np.random.Generator
    ) -> None:
        self.config, self.arms, self.linear = config, arms, None
        if config.ridge is not None:
            if (regressors := config.regressors(features, arms)) < features:
                message = "with so many arms and features, model=summed has no linear path"
                warnings.warn(message, stacklevel=2)
            self.variances = 1 / np.append(np.full(regressors, config.ridge), _INTERCEPT_RIDGE)
            self.linear = Regression.prior(arms, self.variances)
        self.network = (
            config.network.build(features, arms, rng) if config.network else NoNetwork(arms)
        )
        self.errors = PredictionErrors.empty(arms)
        self.rescale(origin=0.0, unit=1.0)

    @property
    def state(self) -> SummedState:
        return SummedState(self.linear, self.network.state, self.errors, self.scale)

    @state.setter
    def state(self, state: SummedState) -> None:
        self.linear, self.network.state = self.linear and state.linear, state.network
        self.errors, self.scale = state.errors, state.scale

    def rescale(self, origin: float, unit: float) -> None:
        self.scale = self.errors.scale(origin, unit, self.config.prior_count)

    def mean(self, features: np.ndarray) -> np.ndarray:
        by_path = self.linear.means(features) if self.linear else self.scale.origin
        return by_path + self._in_rewards(self.network.mean(features))

    def std(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        by_path = self._noise() * np.sqrt(self._linear_moments(features)[1])
        return np.hypot(by_path, self._in_rewards(self.network.std(features, rng)))

    def sample(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        by_path = self._sample_path(features, draws, rng)
        return by_path + self._in_rewards(self.network.sample(features, draws, rng))

    def draw_together(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        by_path = self._sample_path(features, decisions * draws, rng)
        by_network = self.network.draw_together(features, decisions, draws, rng)
        return by_path.reshape(by_network.shape) + self._in_rewards(by_network)

    def draw(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        normals = rng.standard_normal((decisions, draws, len(features), self.arms))
        normals *= self.scale.novel_noise
        moments = self._linear_moments(features)
        values = scatter(moments, self.config.posterior_scale, self.scale.novel_noise, 0.0, normals)
        if self.config.network:
            values += self._in_rewards(self.network.draw(features, decisions, draws, rng))
        return values

    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if self.network.is_random and not (self.linear and self.config.posterior_scale):
            return None
        mean, variance = self._linear_moments(features)
        outputs, spread = map(self._in_rewards, self.network.moments(features, rng))
        return mean + outputs, np.hypot(self._noise() * np.sqrt(variance), spread)

    def observe(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> ArrayLike:
        """They come one at a time."""
        arm, mean, unsure = arms.item(), self.scale.origin, 0.0
        if self.linear:
            mean, unsure = self.linear.absorb(features, arms, _UNIT_PRECISION, rewards)
        error = rewards.item() - mean - self.scale.unit * self.network.mean(features).item(0, arm)
        notes = error**2 / (1 + unsure), 1 - 1 / (1 + unsure)
        self.errors.add(arm, *notes)
        return [notes]

    def needs_refits(self, rounds: int) -> bool:
        return not self.linear or rounds * len(self.variances) ** 2 <= _LONGEST_REFIT

    def forget(
        self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray, notes: np.ndarray
    ) -> None:
        assert self.linear is not None
        self.linear.absorb(features, arms, -_UNIT_PRECISION, -rewards)
        self.errors.add(arms.item(), notes[0, 0], notes[0, 1], count=-1)

    def refit(self, history: History, rng: np.random.Generator) -> None:
        self.errors.recount(history.arms, history.notes[:, 0], history.notes[:, 1])
        self.rescale(self.scale.origin, self.scale.unit)
        if not self.linear:
            return
        for arm, chunks in enumerate(history.by_arm(self.arms)):
            sites = (
                (history.features(rows), np.ones(len(rows)), history.rewards[rows])
                for rows in chunks
            )
            self.linear.solve(arm, sum(map(len, chunks)), sites, self.variances, self.scale.origin)

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        scale = self.scale
        if self.linear:
            residuals = batch.rewards - self.linear.means(batch.features, batch.arms)[:, 0]
        else:
            residuals = batch.rewards - scale.origin
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        variance = self.config.temperature * (scale.noise / scale.unit) ** 2
        objective = Objective(self.likelihood, variance, batch.rounds)
        targets = Batch(
            batch.features, batch.arms, residuals / scale.unit, batch.weights, batch.slots
        )
        return self.network.train(targets, objective, rng) * scale.unit

    def _sample_path(
        self, features: np.ndarray, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        if not self.linear:
            return np.full((draws, len(features), self.arms), self.scale.origin)
        mean, _, strays = self.linear.sample(features, draws, rng)
        return mean + self._noise() * strays

    def _noise(self) -> np.ndarray:
        return self.config.posterior_scale * self.scale.novel_noise

    def _linear_moments(self, features: np.ndarray) -> np.ndarray:
        if self.linear:
            return self.linear.moments(features)
        moments = np.zeros((2, len(features), self.arms))
        moments[0] = self.scale.origin
        return moments

    def _in_rewards(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale.unit * outputs.astype(float)
