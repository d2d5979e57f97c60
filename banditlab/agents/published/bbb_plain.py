"""Blundell, Cornebise, Kavukcuoglu and Wierstra 2015, "Weight uncertainty in neural networks"
(arXiv:1505.05424), section 4.1: Thompson sampling from a mean-field posterior over every weight.

For the protocol of the paper's own experiment, see `bbb-paper`.
"""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.curvature import CurvatureConfig, InverseTime
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.settings import LearnerOptions, ScheduleOptions
from banditlab.options import with_defaults


@with_defaults(
    guards=("forced_exploration",),  # for the warm-up alone
    warmup=2,
    forced_exploration=0.0,
    learning_rate=3e-3,
    priority=0.8,
    updates=8.0,
    decay_after=500,
    min_updates=0.25,
)
class BBBPlainOptions(ScheduleOptions, LearnerOptions):
    hidden: tuple[PositiveInt, ...] = (64, 64)
    """Widths of the hidden layers."""
    prior_variance: PositiveFloat = 0.5
    """Each weight's prior variance is this, divided by the number of its layer's inputs."""
    temperature: PositiveFloat = 0.1
    """The likelihood's noise variance is this times the mean squared error of past predictions."""
    noise_pseudocount: NonNegativeFloat = 6.0
    """Pseudo-count of a prior that the noise has twice the rewards' variance."""
    drawn: Literal["all", "last", "none"] = "all"
    """For ablations. last: decisions draw only the last layer. none: σ is 0, even in training."""


class BBBPlain(ComposedAgent):
    """Bayes by Backprop alone: each decision follows one draw of all the weights."""

    options_type = BBBPlainOptions

    @staticmethod
    def _parts(options: BBBPlainOptions, inputs: Inputs) -> parts.Parts:
        network = CurvatureConfig(
            hidden=options.hidden,
            posterior=InverseTime(options.learning_rate, 0.0, half_life=options.half_life),
            prior_variance=options.prior_variance,
            noise_pseudocount=options.noise_pseudocount,
            drawn=options.drawn,
        )
        model = SummedConfig(None, 1.0, parts.trainer(options, network))
        scaler = ScalerConfig(options.robust, inputs.is_image, inputs.crossing)
        # Its noise is judged by the errors of a network that trains as the rounds come.
        return parts.Parts(scaler, model, Thompson(), pretrains=False)
