"""Putting a network together from its architecture, posterior and arm layout."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from banditlab.agents.flattening import AsGiven
from banditlab.agents.models.networks.fused import FusedBayes, FusedNetwork
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.layouts import ArmLayout, output_for_each_arm
from banditlab.agents.models.networks.mean_field import MeanFieldWeights
from banditlab.agents.models.networks.network import Network
from banditlab.agents.models.networks.pondering import Halting, Pondering
from banditlab.agents.models.networks.posteriors import Curvature, MeanField, Point
from banditlab.agents.models.networks.randomised import Ensemble, FusedDropout
from banditlab.agents.models.networks.weights import CurvatureWeights, PointWeights


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """A compiled ReLU network. Each subclass is another architecture or engine."""

    hidden: tuple[int, ...]
    posterior: Point
    layout: ArmLayout = output_for_each_arm

    @property
    def has_plain_hidden_layers(self) -> bool:
        """Whether its last hidden layer is one of ReLUs that reads the features alone."""
        return bool(self.hidden) and self.layout is output_for_each_arm

    def build(self, features: int, arms: int, rng: np.random.Generator) -> Network:
        return self.layout(partial(self._build, rng=rng), features, arms)

    def size(self, features: int, arms: int) -> int:
        """How many weights it has, at the least."""
        return self._layers(features, arms if self.layout is output_for_each_arm else 1).length

    def _layers(self, inputs: int, outputs: int) -> Layers:
        return Layers([inputs, *self.hidden, outputs])

    def _weights(self, inputs: int, outputs: int, rng: np.random.Generator) -> PointWeights:
        layers = self._layers(inputs, outputs)
        start, posterior = self.posterior.start(layers, rng), self.posterior
        if isinstance(posterior, Curvature):
            return CurvatureWeights(layers, start, posterior)
        if isinstance(posterior, MeanField):
            return MeanFieldWeights(layers, start, posterior)
        return PointWeights(layers, start, posterior)

    def _build(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        weights = self._weights(inputs, outputs, rng)
        return FusedBayes(weights) if weights.is_random else FusedNetwork(weights)


@dataclass(frozen=True, kw_only=True)
class TorchConfig(NetworkConfig):
    """Any network, trained by autograd."""

    device: str
    module: Callable[..., Any] | None
    """The user's own, in place of the ReLU network; or with `halting`, before the step."""
    as_given: AsGiven | None = None
    dropout: float = 0.0
    halting: Halting | None = None
    step: Any = None

    @property
    def has_plain_hidden_layers(self) -> bool:
        is_plain = self.module is None and not (self.dropout or self.halting)
        return is_plain and super().has_plain_hidden_layers

    def size(self, features: int, arms: int) -> int:
        return super().size(features, arms) if self.module is None and self.step is None else 0

    def _build(self, features: int, outputs: int, rng: np.random.Generator) -> Network:
        import torch  # late, since it is slow to load

        from banditlab.agents.models.networks import autograd, autograd_bayes, modules, stepping

        inputs, posterior = self.as_given or features, self.posterior
        with torch.inference_mode(False):
            module: Any
            if self.halting:
                own = self.module, self.step, self.halting, self.hidden[0]
                module = stepping.stepping(*own, inputs, outputs, rng)
            elif self.module is None:
                layers = self._layers(features, outputs)
                module = modules.default_module(layers.matrices(posterior.start(layers, rng)))
            else:
                sizes = modules.sizes_of(inputs)
                module = modules.users_module(self.module, sizes, outputs, rng, "network")
            engine = autograd_bayes.engine_for(posterior)
            module = engine.prepared(module, posterior)
            runner = modules.runner_for(module, inputs, outputs, self.device)
            if self.dropout:
                return autograd.AutogradDropout(runner, posterior, self.dropout)
            return engine(runner, posterior)


@dataclass(frozen=True, kw_only=True)
class PonderConfig(NetworkConfig):
    halting: Halting
    has_plain_hidden_layers = False

    def _build(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        return Pondering(self._weights(inputs, outputs + 1, rng), self.halting)


@dataclass(frozen=True, kw_only=True)
class DropoutConfig(NetworkConfig):
    chance: float
    has_plain_hidden_layers = False

    def _build(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        return FusedDropout(self._weights(inputs, outputs, rng), self.chance)


@dataclass(frozen=True, kw_only=True)
class EnsembleConfig(NetworkConfig):
    member: NetworkConfig
    members: int
    has_plain_hidden_layers = False

    def size(self, features: int, arms: int) -> int:
        return self.members * self.member.size(features, arms)

    def _build(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        return Ensemble([self.member.build(inputs, outputs, rng) for _ in range(self.members)], rng)
