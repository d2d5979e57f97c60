"""The classic baselines, which ignore the context."""

from pydantic import NonNegativeFloat

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration.upper_bound import UpperBound
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.wide import WideConfig
from banditlab.agents.settings import LikelihoodOptions, SamplingOptions

_NO_INPUTS = WideConfig(linear_share=0, radial=False)


class ThompsonOptions(SamplingOptions, LikelihoodOptions):
    pass


class ContextFreeThompson(ComposedAgent):
    """Thompson sampling on each arm's mean reward, whatever the context."""

    options_type = ThompsonOptions

    @staticmethod
    def _parts(options: ThompsonOptions, inputs: Inputs) -> Parts:
        model = parts.shallow(options, _NO_INPUTS, options.width)
        return Parts(model, parts.closed_form_learner(options), parts.thompson(options))


class UCBOptions(LikelihoodOptions):
    width: NonNegativeFloat = 2.0
    """How many posterior deviations are added to each arm's mean."""


class ContextFreeUCB(ComposedAgent):
    """Plays the highest upper bound on an arm's mean reward, whatever the context."""

    options_type = UCBOptions

    @staticmethod
    def _parts(options: UCBOptions, inputs: Inputs) -> Parts:
        model = parts.shallow(options, _NO_INPUTS, posterior_scale=1.0)
        return Parts(model, parts.closed_form_learner(options), UpperBound(options.width))
