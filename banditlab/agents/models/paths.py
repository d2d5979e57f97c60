"""The members that every neural agent blends: the wide path and the deep path."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.features.wide import Block, WideConfig, WideInputs
from banditlab.agents.kernels import linear, mlp
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.memory import History
from banditlab.agents.models.layer import Layer, LayerConfig
from banditlab.agents.models.members import Lesson, Member, Predictor, Trained, played
from banditlab.agents.models.model import require_finite
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.network import Network, Objective
from banditlab.agents.models.regression import Regression
from banditlab.agents.models.training import Targets, Trainer, TrainerConfig


@dataclass(frozen=True)
class WidePathConfig:
    inputs: WideConfig
    noise_pseudocount: float

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "WidePath":
        layer = LayerConfig(self.inputs.blocks, self.noise_pseudocount).build(arms)
        return WidePath(self.inputs.build(), layer, np.zeros_like(layer.regression.weights))

    def size(self, features: int, arms: int) -> int:
        return arms * sum(block.size for block in self.inputs.blocks) ** 2


@dataclass(frozen=True)
class WidePath(Member, Predictor):
    """One Bayesian layer over the features and the radial units."""

    inputs: WideInputs
    layer: Layer
    coverage: np.ndarray
    """Where each arm has been played: the sum of the radial units over its rounds. It is laid out
    as the layer's weights are."""
    has_last_layer = True

    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        layer, moments = self.layer.update(inputs := self.inputs(x), new, lesson.likelihood)
        coverage = self.coverage
        if lesson.likelihood.has_noise:
            units = self.inputs.config.radial_columns
            coverage = _covered(coverage, inputs, new.arms, new.weights, units.start, units.stop)
        return type(self)(self.inputs, layer, coverage), moments

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        history, rng = lesson.history, lesson.rng
        sample = history[rng.permutation(len(history))[: tuned.ROWS_FOR_CENTRES]].contexts
        inputs = self.inputs.fitted(sample, rng)
        layer = self.layer.refit(inputs, history, lesson.likelihood, restarts)
        coverage, units = np.zeros_like(self.coverage), inputs.config.radial_columns
        for arm, rounds in enumerate(history.by_arm() if lesson.likelihood.has_noise else ()):
            if len(some := rounds[:: 1 + len(rounds) // tuned.ROWS_FOR_COVERAGE]):
                mean = np.average(inputs(some.contexts)[:, units], 0, some.weights)
                coverage[arm, units] = mean * history.summary.plays[arm]
        return type(self)(inputs, layer, coverage)

    def predictor(self, share: float) -> Predictor:
        return self

    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        """As the base, it has no network, and gives each arm's plays near the row instead."""
        inputs, regression = self.inputs(x), self.layer.regression
        moments[:2], moments[2] = (
            regression.moments(inputs),
            linear.means(self.coverage, inputs, None),
        )

    def drawn(
        self, x: np.ndarray, moments: np.ndarray, draws: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        moments[:2], departures = self.layer.regression.drawn(inputs := self.inputs(x), draws, rng)
        moments[2] = linear.means(self.coverage, inputs, None)
        return [departures, np.zeros(1)]


@kernel
def _covered(
    coverage: np.ndarray,
    inputs: np.ndarray,
    arms: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    coverage = coverage.copy()
    for row in range(len(arms)):
        sums, units = coverage[arms[row], start:stop], inputs[row, start:stop]
        for j in range(len(units)):
            sums[j] += weights[row] * units[j]
    return coverage


@dataclass(frozen=True)
class DeepPathConfig:
    trainer: TrainerConfig
    noise_pseudocount: float

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "NetworkPath":
        network, trainer = self.trainer.network, Trainer(self.trainer, features, arms, rng)
        is_plain = network.has_plain_hidden_layers
        width = network.hidden[-1] if is_plain else trainer.network.hidden_width
        if not (is_plain or 0 < width <= tuned.WIDEST_HEAD):
            return NetworkPath(trainer, 1.0)
        layer = LayerConfig([Block(width, 1.0)], self.noise_pseudocount).build(arms)
        if not is_plain:
            return HeadPath(trainer, 1.0, trainer.network.frozen(), layer)
        layers = Layers([features, *network.hidden, arms])
        return DeepPath(trainer, 1.0, FrozenWeights.of(layers, trainer.network), layer)

    def size(self, features: int, arms: int) -> int:
        network = self.trainer.network
        last_layer = arms * network.hidden[-1] ** 2 if network.has_plain_hidden_layers else 0
        return network.size(features, arms) + last_layer


@dataclass(frozen=True)
class NetworkPath(Trained):
    """The deep path for any network: it gives the outputs itself."""

    trainer: Trainer
    usual_variance: float
    """From its weights, over the contexts and arms at the last refit."""

    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        moments = played(self.trainer.network.mean(x), new.arms)
        require_finite(moments.sum())
        self._note_errors(lesson, new, moments[0])
        return self, moments

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        self.trainer.keep_only(history := lesson.history)
        if not self.trainer.config.temperature:
            return self
        x = history[:: 1 + len(history) // tuned.ROWS_FOR_VARIANCE].contexts
        self._predictor(is_whole=True).fill(x, moments := np.zeros((3, len(x), len(lesson.noise))))
        return replace(self, usual_variance=float(moments[2].mean()) or 1.0)

    def train(self, lesson: Lesson, count: int) -> None:
        self.trainer.train(lesson.history, count, *self._task(lesson), lesson.rng)

    def pretrain(self, lesson: Lesson, held_out: History) -> None:
        self.trainer.pretrain(lesson.history, held_out, *self._task(lesson), lesson.rng)

    def predictor(self, share: float) -> Predictor:
        return self._predictor(is_whole=not self._draws_last)

    def _predictor(self, is_whole: bool) -> Predictor:
        """Unless it `is_whole`, only the last layer's weights vary."""
        network = self.trainer.network if is_whole and self._draws_last else self.trainer.frozen()
        return _Sampled(network, self.trainer.config.temperature, self.usual_variance)

    @property
    def _draws_last(self) -> bool:
        return getattr(self.trainer.config.network.posterior, "drawn", None) == "last"

    def _note_errors(self, lesson: Lesson, new: History, outputs: np.ndarray) -> None:
        likelihood = lesson.likelihood
        errors = likelihood.slope(outputs, likelihood.targets(new.rewards))
        self.trainer.note_errors(new.slots, errors)

    def _task(self, lesson: Lesson) -> tuple[Targets, Objective]:
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        variance = self.trainer.config.temperature * lesson.noise.sum() / len(lesson.noise)
        objective = Objective(lesson.likelihood, variance, lesson.history.total_weight)
        return lambda x, rounds: lesson.likelihood.targets(rounds.rewards), objective


@dataclass(frozen=True)
class _Sampled(Predictor):
    """A few draws of the network, always the same ones, stand for its variance."""

    network: Network
    temperature: float = field()
    usual_variance: float = field()
    is_rowwise = False

    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        moments[0] = mean = self.network.mean(x)
        moments[2] = np.square(self._deviations(x, mean)).sum(axis=0)

    def departures(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> list[np.ndarray]:
        deviations = self._deviations(x, self.network.mean(x))
        normals = rng.standard_normal((draws, len(deviations)))
        return [np.zeros(1), np.tensordot(normals, deviations, 1)]

    def _deviations(self, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.network.deviations(x, mean) / np.sqrt(self.network.noise or 1.0)


@dataclass(frozen=True)
class HeadPath(NetworkPath):
    """For a user's network that ends in a linear layer: a layer with full covariance replaces that.

    It reads the network as it was at the last refit, so that the last layer's sums stay valid.
    """

    body: Network
    layer: Layer
    has_last_layer = True

    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        layer, moments = self.layer.update(self.body.hidden(x), new, lesson.likelihood)
        self._note_errors(lesson, new, moments[0])
        return replace(self, layer=layer), moments

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        body = self.trainer.frozen()
        layer = self.layer.refit(body.hidden, lesson.history, lesson.likelihood, restarts)
        return NetworkPath.refit(replace(self, body=body, layer=layer), lesson, restarts)

    def _predictor(self, is_whole: bool) -> Predictor:
        body = self.trainer.network if is_whole and self._draws_last else self.body
        temperature = self.trainer.config.temperature
        return _Headed(body, temperature, self.usual_variance, self.layer.regression)


@dataclass(frozen=True)
class _Headed(_Sampled):
    regression: Regression

    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        if self.network.is_random:
            super().fill(x, moments)
        moments[:2] = self.regression.moments(self.network.hidden(x))

    def departures(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> list[np.ndarray]:
        by_layer = self.regression.departures(self.network.hidden(x), draws, rng)
        return [by_layer, super().departures(x, draws, rng)[1]]


@dataclass(frozen=True)
class FrozenWeights:
    """A copy of a ReLU network's flat weights: their means, and their variances for unit noise."""

    config: Layers
    mu: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, layers: Layers, network: Network) -> Self:
        mu, variance = layers.moments_in(network.tensors)
        return cls(layers, mu, variance / np.float32(network.noise or 1))

    @cached_property
    def last_layer_alone(self) -> Self:
        """With no variance in the hidden layers."""
        is_last = np.arange(len(self.mu)) >= self.config.spans[-1][0].start
        return replace(self, variance=self.variance * is_last)

    def grown(self, fresh: Self) -> Self:
        """Only the last layer has more outputs."""
        for own, new in ((self.mu, fresh.mu), (self.variance, fresh.variance)):
            pairs = zip(self.config.matrices(own), fresh.config.matrices(new), strict=True)
            for old, larger in pairs:
                larger[:, : old.shape[1]] = old
        return fresh

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The last hidden layer's units, with each weight at its mean."""
        return mlp.hidden_units(self.mu, self.config.sizes, x)


@dataclass(frozen=True)
class DeepPath(NetworkPath):
    """For a ReLU network: its hidden layers, under a last layer with full covariance.

    It reads them as they were at the last refit, so that the last layer's sums stay valid.
    """

    weights: FrozenWeights
    layer: Layer
    has_last_layer = True

    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        layer, moments = self.layer.update(self.weights(x), new, lesson.likelihood)
        self._note_errors(lesson, new, moments[0])
        return type(self)(self.trainer, self.usual_variance, self.weights, layer), moments

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        weights = self.weights.of(self.weights.config, self.trainer.network)
        layer = self.layer.refit(weights, lesson.history, lesson.likelihood, restarts)
        return NetworkPath.refit(replace(self, weights=weights, layer=layer), lesson, restarts)

    def _predictor(self, is_whole: bool) -> Predictor:
        weights = self.weights if is_whole else self.weights.last_layer_alone
        temperature = self.trainer.config.temperature
        return _Propagated(weights, self.layer.regression, temperature, self.usual_variance)


@dataclass(frozen=True)
class _Propagated(Predictor):
    """The weights' variances are carried to the outputs in closed form."""

    weights: FrozenWeights
    regression: Regression
    temperature: float = field()
    usual_variance: float = field()

    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        weights, last = self.weights, self.regression
        network = weights.mu, weights.variance, weights.config.sizes
        _fill_moments(x, *network, last.weights, last.addresses, moments)

    def drawn(
        self, x: np.ndarray, moments: np.ndarray, draws: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Each hidden unit's input is drawn once for all the rows, and the last layer's weights.

        It is for many rows, so the moments come by matrix products, and not by `fill`'s kernel.
        """
        mean, spread = x, np.zeros_like(x)
        layers = map(self.weights.config.matrices, (self.weights.mu, self.weights.variance))
        for index, (mu, variance) in enumerate(zip(*layers, strict=True)):
            units, unsure = (mean.clip(0), spread * (mean > 0)) if index else (mean, spread)
            mean = units @ mu[:-1] + mu[-1]
            spread = (units**2 + unsure) @ variance[:-1] + variance[-1]
            spread += unsure @ mu[:-1] ** 2 if index else 0
        (moments[:2], by_layer), moments[2] = self.regression.drawn(units, draws, rng), spread
        normals = rng.standard_normal((3, draws, *mu.shape), np.float32)
        drawn = np.sqrt(variance) * normals[0]
        through = (mu * normals[1] + np.sqrt(variance) * normals[2])[:, :-1]
        by_network = units @ drawn[:, :-1] + drawn[:, -1:] + np.sqrt(unsure) @ through
        return [by_layer, by_network]


@kernel
def _fill_moments(
    x: np.ndarray,
    mu: np.ndarray,
    variance: np.ndarray,
    sizes: np.ndarray,
    last_weights: np.ndarray,
    last_covariances: np.ndarray,
    moments: np.ndarray,
) -> None:
    hidden = mlp.last_hidden_layer(mu, variance, sizes[:-1], x)
    by_layer = linear.moments(last_weights, last_covariances, hidden[0])
    means, variances = (
        mlp.layer_of(mu, sizes, len(sizes) - 2),
        mlp.layer_of(variance, sizes, len(sizes) - 2),
    )
    for row, arm in np.ndindex(moments[0].shape):
        total = variances[-1, arm]
        for j in range(hidden.shape[2]):
            unit, unsure = hidden[0, row, j], hidden[1, row, j]
            total += (unit * unit + unsure) * variances[j, arm] + unsure * means[j, arm] ** 2
        moments[0, row, arm], moments[1, row, arm] = by_layer[0, row, arm], by_layer[1, row, arm]
        moments[2, row, arm] = total
