"""The classic baselines, which ignore the context."""

from dataclasses import replace

from pydantic import NonNegativeFloat

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration.rule import Rule
from banditlab.agents.exploration.upper_bound import UpperBound
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.wide import WideConfig
from banditlab.agents.settings import LikelihoodOptions, SamplingOptions


def _blind(options: LikelihoodOptions, inputs: Inputs, scale: float, rule: Rule) -> Parts:
    """Where arms have features, an arm's mean is linear in those."""
    crossing = inputs.crossing and replace(inputs.crossing, reads_context=False)
    wide = WideConfig(1.0 if crossing else 0.0, radial=False, sized_for=inputs.sized_for)
    model = parts.shallow(options, wide, scale)
    return Parts(model, parts.closed_form_learner(options, crossing), rule)


class ThompsonOptions(SamplingOptions, LikelihoodOptions):
    pass


class ContextFreeThompson(ComposedAgent):
    """Thompson sampling on each arm's mean reward, whatever the context."""

    options_type = ThompsonOptions

    @staticmethod
    def _parts(options: ThompsonOptions, inputs: Inputs) -> Parts:
        return _blind(options, inputs, options.width, parts.thompson(options))


class UCBOptions(LikelihoodOptions):
    width: NonNegativeFloat = 2.0
    """How many posterior deviations are added to each arm's mean."""


class ContextFreeUCB(ComposedAgent):
    """Plays the highest upper bound on an arm's mean reward, whatever the context."""

    options_type = UCBOptions

    @staticmethod
    def _parts(options: UCBOptions, inputs: Inputs) -> Parts:
        return _blind(options, inputs, 1.0, UpperBound(options.width))
