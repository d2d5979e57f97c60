"""Agents whose values are linear in the features, or in a network's last hidden layer."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration import Thompson, UpperBound
from banditlab.agents.models.build import build_linear_values
from banditlab.agents.models.fused import FusedPlain
from banditlab.agents.models.last_layer import LastLayerValues
from banditlab.agents.models.network import starting_layers
from banditlab.agents.settings import LearnerOptions, MLPOptions, SamplingOptions
from banditlab.options import with_defaults


class LinUCBOptions(LearnerOptions):
    width: NonNegativeFloat = 1.4
    """How many posterior deviations are added to each arm's mean."""


class LinUCB(ComposedAgent):
    """Bayesian linear regression for each arm, playing the highest upper bound."""

    options_type = LinUCBOptions

    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> Parts:
        model = build_linear_values(width, arms, self.options.ridge, widening=1.0)
        return model, UpperBound(self.options.width)


@with_defaults(width=0.7, draws=16, ridge=5.0)
class LinTSOptions(SamplingOptions, LearnerOptions):
    pass


class LinTS(ComposedAgent):
    """Thompson sampling from Bayesian linear regression for each arm."""

    options_type = LinTSOptions

    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> Parts:
        options = self.options
        model = build_linear_values(width, arms, options.ridge, options.width)
        return model, Thompson(options.draws, options.combine)


@with_defaults(width=0.8)
class NeuralLinearOptions(SamplingOptions, MLPOptions):
    hidden: tuple[PositiveInt, ...] = Field((100, 50), min_length=1)
    """Widths of the hidden layers."""
    linear: bool = True
    """Whether the regression reads the features as well as the last hidden layer."""


class NeuralLinear(ComposedAgent):
    """Thompson sampling from Bayesian linear regression on a plain network's last layer."""

    options_type = NeuralLinearOptions

    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> Parts:
        options = self.options
        network = FusedPlain(starting_layers([width, *options.hidden, arms], rng), options)
        regressors = options.hidden[-1] + width * options.linear
        head = build_linear_values(regressors, arms, options.ridge, options.width)
        model = LastLayerValues(network, head, with_inputs=options.linear)
        return model, Thompson(options.draws, options.combine)
