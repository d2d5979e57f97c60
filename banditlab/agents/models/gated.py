"""A network with a wide path and a deep one, and a gate that learns how far to trust the deep."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.kernels import mlp
from banditlab.agents.kernels.gated import blend, deep_shares
from banditlab.agents.kernels.linear import deviations, scatter
from banditlab.agents.models.evidence import Block, EvidenceLayer, LayerState
from banditlab.agents.models.gate import Gate
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.network import Batch, Objective
from banditlab.agents.models.shallow import ShallowConfig, ShallowState, ShallowValues
from banditlab.agents.models.values import History, Minibatch, require_number


@dataclass(frozen=True)
class GatedConfig:
    shallow: ShallowConfig
    network: NetworkConfig
    temperature: float
    """Multiplies the noise variance in a Bayesian network's ELBO."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "GatedValues":
        kind = GatedLastLayer if self.network.has_plain_hidden_layers else GatedOutput
        return kind(self, features, arms, rng)

    def size(self, features: int, arms: int) -> int:
        last_layer = (
            arms * self.network.hidden[-1] ** 2 if self.network.has_plain_hidden_layers else 0
        )
        return self.shallow.size(features, arms) + self.network.size(features, arms) + last_layer


@dataclass
class GatedState:
    wide: ShallowState
    gate: Gate
    network: Any
    deep: Any


class GatedValues(ShallowValues):
    _deep_state: Any = None

    def __init__(
        self, config: GatedConfig, features: int, arms: int, rng: np.random.Generator
    ) -> None:
        super().__init__(config.shallow, features, arms)
        self.network, self.temperature = (
            config.network.build(features, arms, rng),
            config.temperature,
        )
        self.gate, self.share = Gate.shut(), 0.0
        self._no_noise = np.full(arms, np.inf)

    @property
    def state(self) -> Any:
        return GatedState(super().state, self.gate, self.network.state, self._deep_state)

    @state.setter
    def state(self, state: Any) -> None:
        ShallowValues.state.fset(self, state.wide)  # type: ignore[attr-defined]
        self.gate, self.network.state, self._deep_state = state.gate, state.network, state.deep
        self.share = self.gate.share(self.likelihood)

    def observe(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> ArrayLike:
        likelihood, targets = self.likelihood, self.likelihood.targets(rewards)
        wide, *wide_sites = self.layer.observe(self.inputs(features), arms, targets, likelihood)
        deep, *deep_sites = self._observe_deep(features, arms, targets)
        require_number(deep.sum())
        self.gate.add(wide, deep, targets, likelihood)
        self.share = self.gate.share(likelihood)
        return np.array([likelihood.slope(deep, targets) ** 2, *wide_sites, *deep_sites]).T

    def train(self, batch: Minibatch, rng: np.random.Generator) -> np.ndarray:
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        noise = self.layer.state.noise
        objective = Objective(
            self.likelihood, self.temperature * noise.sum() / len(noise), batch.rounds
        )
        targets = self.likelihood.targets(batch.rewards)
        return self.network.train(
            Batch(batch.features, batch.arms, targets, batch.weights, batch.slots), objective, rng
        )

    def network_loss(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> float:
        outputs = self.network.mean(features)[np.arange(len(arms)), arms].astype(float)
        return float(self.likelihood.loss(outputs, self.likelihood.targets(rewards)).mean())

    def doubt_network(self) -> None:
        self.gate, self.share = replace(Gate.shut(), rounds=self.gate.rounds), 0.0

    def _refit_layers(
        self, history: History, sample: np.ndarray, restarts: bool, rng: np.random.Generator
    ) -> None:
        super()._refit_layers(history, sample, restarts, rng)
        if restarts:
            self.gate, self.share = Gate.shut(), 0.0

    @property
    def _noise(self) -> np.ndarray:
        """What leverage is measured against. Without noise, no context counts as novel."""
        return self.layer.state.noise if self.likelihood.has_noise else self._no_noise

    @abstractmethod
    def _observe_deep(
        self, features: np.ndarray, arms: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The deep path's outputs beforehand, and then its sites if it has any."""


@dataclass
class DeepState:
    mu: np.ndarray
    variance: np.ndarray
    layer: LayerState


class GatedLastLayer(GatedValues):
    """The deep path is the network's hidden layers, under a last layer with full covariance.

    It reads them as they were at the last refit, so that the last layer's sums stay valid.
    """

    notes = 5

    def __init__(
        self, config: GatedConfig, features: int, arms: int, rng: np.random.Generator
    ) -> None:
        super().__init__(config, features, arms, rng)
        self.hidden = Layers([features, *config.network.hidden])
        self.deep = EvidenceLayer(
            [Block(config.network.hidden[-1], 1.0)], arms, config.shallow.prior_count
        )
        self.mu, self.variance = (np.zeros(self.hidden.length, np.float32) for _ in range(2))

    @property
    def _deep_state(self) -> DeepState:
        return DeepState(self.mu, self.variance, self.deep.state)

    @_deep_state.setter
    def _deep_state(self, state: DeepState) -> None:
        self.mu, self.variance, self.deep.state = state.mu, state.variance, state.layer

    def _observe_deep(
        self, features: np.ndarray, arms: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return self.deep.observe(self._hidden_means(features), arms, targets, self.likelihood)

    def _refit_layers(
        self, history: History, sample: np.ndarray, restarts: bool, rng: np.random.Generator
    ) -> None:
        super()._refit_layers(history, sample, restarts, rng)
        self.mu, self.variance = self.hidden.gaussians(self.network.state.tensors)
        sites = history.notes[:, 3:5]
        self._refit_layer(self.deep, self._hidden_means, sites, history, sample, restarts)

    def _hidden_means(self, features: np.ndarray) -> np.ndarray:
        for layer in self.hidden.matrices(self.mu):
            features = features @ layer[:-1]
            features += layer[-1]
            np.maximum(features, 0, out=features)
        return features

    def _moments(self, features: np.ndarray) -> np.ndarray:
        wide, deep = self.layer.state.regression, self.deep.state.regression
        if self.arms == 1:  # candidates, which BLAS takes together
            units, unsure = mlp.last_hidden_layer(
                self.mu, self.variance, self.hidden.sizes, features
            )
            found, by_deep = wide.moments(self.inputs(features)), deep.moments(units)
            by_deep[1] += unsure @ deep.weights[:, :-1].T ** 2
            return found + deep_shares(found[1], self._noise, self.share) * (by_deep - found)
        return blend(
            features,
            self.mu,
            self.variance,
            self.hidden.sizes,
            deep.weights,
            deep.covariance,
            self.inputs(features),
            wide.weights,
            wide.covariance,
            self._noise,
            self.share,
        )

    def _sample_outputs(
        self, features: np.ndarray, draws: int, scale: float, rng: np.random.Generator
    ) -> np.ndarray:
        units, variances = mlp.last_hidden_layer(
            self.mu, self.variance, self.hidden.sizes, features
        )
        last_layer = self.deep.state.regression
        normals = rng.standard_normal((draws, self.arms, units.shape[1]))
        by_hidden = np.tensordot(normals * last_layer.weights[:, :-1], np.sqrt(variances), (2, 1))
        deep = last_layer.sample(units, draws, rng)
        wide = self.layer.state.regression.sample(self.inputs(features), draws, rng)
        shares = deep_shares(wide.variance, self._noise, self.share)
        by_deep = deep.strays + by_hidden.transpose(0, 2, 1)
        strays = np.sqrt(1 - shares) * wide.strays + np.sqrt(shares) * by_deep
        return wide.mean + shares * (deep.mean - wide.mean) + scale * strays


class GatedOutput(GatedValues):
    """The deep path is any network, with its own outputs and its own kind of draws."""

    def std(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        (mean, variance), shares = self._wide_part(features)
        mean = mean + shares * self.network.mean(features)
        variance = variance + (shares * self.network.std(features, rng)) ** 2
        return self.likelihood.unit * self.likelihood.moments(mean, variance)[1]

    def draw(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        moments, shares = self._wide_part(features)
        normals = rng.standard_normal((decisions, draws, len(features), self.arms))
        by_wide = scatter(moments, *self._widening, normals)
        return by_wide + shares * self.network.draw(features, decisions, draws, rng)

    def draw_together(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        scale = self.config.posterior_scale
        by_wide, shares = self._sample_wide_part(features, decisions * draws, scale, rng)
        by_network = self.network.draw_together(features, decisions, draws, rng)
        return by_wide.reshape(by_network.shape) + shares * by_network

    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        (mean, variance), shares = self._wide_part(features)
        outputs, spread = self.network.moments(features, rng)
        by_wide = deviations(variance, *self._widening)
        return mean + shares * outputs, np.hypot(by_wide, shares * spread)

    def _observe_deep(
        self, features: np.ndarray, arms: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return (self.network.mean(features)[np.arange(len(arms)), arms].astype(float),)

    def _wide_part(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The wide path's moments, and the share that is left to the network.

        It keeps its whole variance, since it alone knows where an arm has been played.
        """
        moments = super()._moments(features)
        shares = deep_shares(moments[1], self._noise, self.share)
        moments[0] *= 1 - shares
        return moments, shares

    def _moments(self, features: np.ndarray) -> np.ndarray:
        moments, shares = self._wide_part(features)
        moments[0] += shares * self.network.mean(features)
        return moments

    def _sample_outputs(
        self, features: np.ndarray, draws: int, scale: float, rng: np.random.Generator
    ) -> np.ndarray:
        by_wide, shares = self._sample_wide_part(features, draws, scale, rng)
        return by_wide + shares * self.network.sample(features, draws, rng)

    def _sample_wide_part(
        self, features: np.ndarray, draws: int, scale: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        wide = self.layer.state.regression.sample(self.inputs(features), draws, rng)
        shares = deep_shares(wide.variance, self._noise, self.share)
        return (1 - shares) * wide.mean + scale * wide.strays, shares
