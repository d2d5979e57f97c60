"""bbb-thompson with another source of network uncertainty in place of Bayes by Backprop."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration import Thompson
from banditlab.agents.models.build import build_linear_path
from banditlab.agents.models.fused import FusedPlain
from banditlab.agents.models.network import Network, starting_layers
from banditlab.agents.models.randomised import Ensemble, FusedDropout
from banditlab.agents.models.values import SummedValues
from banditlab.agents.settings import MLPOptions, SamplingOptions


class _Randomised(ComposedAgent):
    @abstractmethod
    def _network(self, sizes: list[int], rng: np.random.Generator) -> Network: ...

    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> Parts:
        options = self.options
        network = self._network([width, *options.hidden, arms], rng)
        linear = build_linear_path(width, arms, options)
        model = SummedValues(arms, linear, network, width=options.width)
        return model, Thompson(options.draws, options.combine)


class BootstrapOptions(SamplingOptions, MLPOptions):
    members: int = Field(4, ge=2, le=100)
    """Networks in the ensemble."""


class Bootstrap(_Randomised):
    """Thompson sampling from an ensemble of networks, each with its own weighting of the rounds."""

    options_type = BootstrapOptions

    def _network(self, sizes: list[int], rng: np.random.Generator) -> Network:
        starts = (starting_layers(sizes, rng) for _ in range(self.options.members))
        return Ensemble([FusedPlain(layers, self.options) for layers in starts], rng)


class DropoutOptions(SamplingOptions, MLPOptions):
    dropout: float = Field(0.05, gt=0, lt=1)
    """Chance that a hidden unit is left out."""


class Dropout(_Randomised):
    """Thompson sampling from a network that keeps dropout on when it acts."""

    options_type = DropoutOptions

    def _network(self, sizes: list[int], rng: np.random.Generator) -> Network:
        return FusedDropout(starting_layers(sizes, rng), self.options, self.options.dropout)
