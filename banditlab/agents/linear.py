"""Agents whose values are linear in the features, or in a network's last hidden layer."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.parts import Parts
from banditlab.agents.policies.upper_bound import UpperBound
from banditlab.agents.settings import (
    USUAL_RIDGE,
    LikelihoodOptions,
    MLPOptions,
    RidgeOptions,
    SamplingOptions,
)
from banditlab.options import with_defaults


@with_defaults(noise_pseudocount=3.0)  # with less, an arm that has yet to pay seems noiseless
class LinUCBOptions(RidgeOptions):
    width: NonNegativeFloat = 1.4
    """How many posterior deviations are added to each arm's mean."""


class LinUCB(ComposedAgent):
    """Upper confidence bounds from linear regression."""

    options_type = LinUCBOptions

    @staticmethod
    def _parts(options: LinUCBOptions, inputs: Inputs) -> Parts:
        model = SummedConfig(options.ridge, options.noise_pseudocount)
        return Parts(parts.scaler(inputs), model, UpperBound(options.width))


@with_defaults(width=0.7, draws=16, ridge=5.0, noise_pseudocount=1.0)
class LinTSOptions(SamplingOptions, RidgeOptions):
    pass


class LinTS(ComposedAgent):
    """Thompson sampling from linear regression."""

    options_type = LinTSOptions

    @staticmethod
    def _parts(options: LinTSOptions, inputs: Inputs) -> Parts:
        model = SummedConfig(options.ridge, options.noise_pseudocount)
        return Parts(parts.scaler(inputs), model, parts.thompson(options))


@with_defaults(likelihood="bernoulli")
class LogisticTSOptions(SamplingOptions, RidgeOptions, LikelihoodOptions):
    pass


class LogisticTS(ComposedAgent):
    """Thompson sampling from logistic regression."""

    options_type = LogisticTSOptions

    @staticmethod
    def _parts(options: LogisticTSOptions, inputs: Inputs) -> Parts:
        scaler = parts.scaler(inputs)
        model = parts.shallow(options, inputs, scaler, USUAL_RIDGE / options.ridge)
        return Parts(scaler, model, parts.thompson(options))


@with_defaults(radial=False)
class NeuralLinearOptions(SamplingOptions, MLPOptions):
    hidden: tuple[PositiveInt, ...] = Field((100, 50), min_length=1)
    """Widths of the hidden layers."""
    linear: bool = True
    """Whether the features are regressed on as well as the last hidden layer."""


class NeuralLinear(ComposedAgent):
    """Thompson sampling from a network's last layer."""

    options_type = NeuralLinearOptions

    @staticmethod
    def _parts(options: NeuralLinearOptions, inputs: Inputs) -> Parts:
        network = parts.network(options, parts.point(options), inputs)
        return parts.with_network(options, inputs, network, parts.thompson(options))
