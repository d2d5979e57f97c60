"""The classic baselines, which ignore the context."""

from dataclasses import replace

from pydantic import NonNegativeFloat

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.parts import Parts
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.upper_bound import UpperBound
from banditlab.agents.settings import LikelihoodOptions, SamplingOptions


def _blind(options: LikelihoodOptions, inputs: Inputs, policy: Policy) -> Parts:
    """Where arms have features, an arm's mean is linear in those."""
    crossing = inputs.crossing and replace(inputs.crossing, reads_context=False)
    scaler = replace(parts.scaler(inputs), crossing=crossing)
    model = parts.shallow(options, inputs, scaler, float(bool(crossing)))
    return Parts(scaler, model, policy)


class ThompsonOptions(SamplingOptions, LikelihoodOptions):
    pass


class ContextFreeThompson(ComposedAgent):
    """Thompson sampling that ignores the context."""

    options_type = ThompsonOptions

    @staticmethod
    def _parts(options: ThompsonOptions, inputs: Inputs) -> Parts:
        return _blind(options, inputs, parts.thompson(options))


class UCBOptions(LikelihoodOptions):
    width: NonNegativeFloat = 2.0
    """How many posterior deviations are added to each arm's mean."""


class ContextFreeUCB(ComposedAgent):
    """Upper confidence bounds that ignore the context."""

    options_type = UCBOptions

    @staticmethod
    def _parts(options: UCBOptions, inputs: Inputs) -> Parts:
        return _blind(options, inputs, UpperBound(options.width))
