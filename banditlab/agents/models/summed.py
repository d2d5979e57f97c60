"""For each arm, a ridge regression, a network, or both: the network then learns the residuals."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.linear import scatter
from banditlab.agents.memory import History, covering, put
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.model import Model, Posterior, require_finite
from banditlab.agents.models.networks.network import Objective
from banditlab.agents.models.regression import Regression, require_room
from banditlab.agents.models.training import Trainer, TrainerConfig
from banditlab.agents.state import GROWING

_INTERCEPT_RIDGE = 0.01
_MOST_BESIDE_A_NETWORK = 2**22  # arms × features²


@dataclass(frozen=True)
class SummedConfig:
    ridge: float | None
    """None for no regression."""
    noise_pseudocount: float
    trainer: TrainerConfig | None = None

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Summed":
        linear = None
        if self.ridge is not None:
            if (regressors := self._regressors(features, arms)) < features:
                message = "with so many arms and features, the model has no linear path"
                warnings.warn(message, stacklevel=2)
            linear = Regression.prior(arms, self.variances(regressors + 1))
        trainer = Trainer(self.trainer, features, arms, rng) if self.trainer else None
        errors = np.zeros((4, arms)), np.ones(arms), np.zeros((0, 2))
        return Summed(self, linear, trainer, 0.0, 1.0, *errors)

    def size(self, features: int, arms: int) -> int:
        linear = 0 if self.ridge is None else arms * self._regressors(features, arms) ** 2
        return linear + (self.trainer.network.size(features, arms) if self.trainer else 0)

    def variances(self, weights: int) -> np.ndarray:
        """The prior's, over the noise's. So the regression works in unit noise."""
        return 1 / np.append(np.full(weights - 1, self.ridge), _INTERCEPT_RIDGE)

    def _regressors(self, features: int, arms: int) -> int:
        if self.trainer:  # a regression that is too large keeps only its intercepts
            return features if arms * features**2 <= _MOST_BESIDE_A_NETWORK else 0
        require_room(features, arms)
        return features


@dataclass(frozen=True)
class Summed(Model):
    config: SummedConfig
    linear: Regression | None
    trainer: Trainer | None = field()
    location: float
    scale: float
    """The network's outputs are in these units."""
    totals: np.ndarray
    """4 × arms: the weights and weighted squared `errors`, and the same with leverage as weight."""
    noise: np.ndarray
    """Each arm's typical error where leverage is high, since exploring is about novel contexts."""
    errors: np.ndarray = field(metadata=GROWING)
    """For each slot of the memory: the squared error of the prediction made before its reward was
    seen, less what the weights' uncertainty explains; and its leverage."""

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        if not (summary := history.summary).scale:
            return self, np.full(count, summary.mean)
        x, arms, rewards, weights = (new := history[-count:]).observations()
        if linear := self.linear:
            linear, found = linear.updated(x, arms, rewards, weights)
        else:
            found = np.array([[summary.mean], [0.0]]).repeat(count, axis=1)
        if self.trainer:
            outputs = self.trainer.network.mean(x)[np.arange(count), arms].astype(float)
            require_finite(outputs.sum())
            found[0] += summary.scale * outputs
            self.trainer.note_errors(new.slots, (found[0] - rewards) / summary.scale)
        errors = _errors(found, rewards, weights)
        totals, noise = _totalled(self.totals, arms, weights, errors, *self._prior(history))
        learned = summary.mean, summary.scale, totals, noise, put(self.errors, new.slots, errors)
        return type(self)(self.config, linear, self.trainer, *learned), found[0]

    def refit(self, history: History, rng: np.random.Generator) -> Self:
        summary, linear = history.summary, self.linear
        errors = covering(self.errors, history.slots)[history.slots]
        errors[:, 0] = errors[:, 0].clip(max=(summary.high - summary.low) ** 2)  # as for outliers
        rounds = history.arms, history.weights, errors
        totals, noise = _totalled(0 * self.totals, *rounds, *self._prior(history))
        if linear:
            prior = self.config.variances(linear.weights.shape[1]), summary.mean
            linear = Regression.joined([
                Regression.solved(own.contexts, own.weights, own.weights * own.rewards, *prior)
                for own in history.by_arm()
            ])  # fmt: skip
        if self.trainer:
            self.trainer.keep_only(history)
        location, scale = summary.mean, summary.scale or 1.0
        return replace(
            self, linear=linear, totals=totals, noise=noise, location=location, scale=scale
        )

    def train(self, history: History, count: int, rng: np.random.Generator) -> None:
        if self.trainer:
            self.trainer.train(history, count, self._targets, self._objective(history), rng)

    def pretrain(self, history: History, held_out: History, rng: np.random.Generator) -> Self:
        if self.trainer:
            self.trainer.pretrain(history, held_out, self._targets, self._objective(history), rng)
        return self

    def posterior(self) -> Posterior:
        return SummedPosterior(self)

    def _prior(self, history: History) -> tuple[float, float]:
        """Each arm starts with errors as large as the rewards' deviation."""
        return self.config.noise_pseudocount, history.summary.scale or 1.0

    def _targets(self, x: np.ndarray, rounds: History) -> np.ndarray:
        explained = self.linear.means(x, rounds.arms)[:, 0] if self.linear else self.location
        return (rounds.rewards - explained) / self.scale

    def _objective(self, history: History) -> Objective:
        assert self.trainer
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        count, (weights, squares) = self.config.noise_pseudocount, self.totals[:2]
        noise = ((count + squares / self.scale**2) / (count + weights)).mean()
        return Objective(
            Likelihood(), self.trainer.config.temperature * noise, history.total_weight
        )


class SummedPosterior(Posterior):
    def __init__(self, model: Summed) -> None:
        self.model, self.network = model, model.trainer and model.trainer.frozen()
        self.is_gaussian = self.is_rowwise = not self.network

    def mean(self, x: np.ndarray) -> np.ndarray:
        mean = self.model.linear.means(x) if self.model.linear else np.array(self.model.location)
        return mean + self._in_rewards(self.network.mean(x)) if self.network else mean

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        std = self._linear_gaussians(x, 1.0)[1]
        return np.hypot(std, self._in_rewards(self.network.std(x, rng))) if self.network else std

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        values = self._linear_draws(x, draws, 1.0, rng)
        if self.network:
            values += self._in_rewards(self.network.sample(x, draws, rng))
        return values

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        shape = decisions, draws, len(x), len(self.model.noise)
        if len(x) > 1:
            values = self._linear_draws(x, decisions * draws, width, rng).reshape(shape)
        else:
            values = scatter(*self._linear_gaussians(x, width), rng.standard_normal(shape))
        if self.network:
            values += self._in_rewards(self.network.draw(x, decisions, draws, rng))
        return values

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray] | None:
        mean, std = self._linear_gaussians(x, width)
        if not self.network:
            return mean, std
        if self.network.is_random and not (self.model.linear and width):
            return None
        outputs, spread = map(self._in_rewards, self.network.moments(x))
        return mean + outputs, np.hypot(std, spread)

    def _linear_gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        if not self.model.linear:
            zeros = np.zeros((len(x), len(self.model.noise)))
            return zeros + self.model.location, zeros
        moments = self.model.linear.moments(x)
        return moments[0], width * self.model.noise * np.sqrt(moments[1])

    def _linear_draws(
        self, x: np.ndarray, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        if not self.model.linear:
            return np.full((draws, len(x), len(self.model.noise)), self.model.location)
        departures = self.model.linear.departures(x, draws, rng)
        return self.model.linear.means(x) + width * self.model.noise * departures

    def _in_rewards(self, outputs: np.ndarray) -> np.ndarray:
        return self.model.scale * outputs.astype(float)


@kernel
def _errors(moments: np.ndarray, rewards: np.ndarray, weights: np.ndarray) -> np.ndarray:
    errors = np.empty((len(rewards), 2))
    for i in range(len(rewards)):
        errors[i, 0] = (rewards[i] - moments[0, i]) ** 2 / (1 + moments[1, i])
        errors[i, 1] = 1 - 1 / (1 + weights[i] * moments[1, i])
    return errors


@kernel
def _totalled(
    totals: np.ndarray,
    arms: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    pseudocount: float,
    scale: float,
) -> tuple[np.ndarray, np.ndarray]:
    totals = totals.copy()
    for i in range(len(arms)):
        for row, weight in ((0, weights[i]), (2, errors[i, 1])):
            totals[row, arms[i]] += weight
            totals[row + 1, arms[i]] += weight * errors[i, 0]
    return totals, np.sqrt((pseudocount * scale**2 + totals[3]) / (pseudocount + totals[2]))
