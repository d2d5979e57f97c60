"""Blundell, Cornebise, Kavukcuoglu and Wierstra 2015, "Weight uncertainty in neural networks"
(arXiv:1505.05424), section 4.1: Thompson sampling from a mean-field posterior over every weight.

For the protocol of the paper's own experiment, see `bbb-paper`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.network import Objective
from banditlab.agents.models.networks.posteriors import Curvature
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.settings import LearnerOptions, OwnNetworkOptions, ScheduleOptions
from banditlab.options import with_defaults


@with_defaults(
    guards=("forced_exploration",),  # for the warm-up alone
    warmup=2,
    forced_exploration=0.0,
    retries=0.0,
    learning_rate=3e-3,
    priority=0.8,
    updates=8.0,
    decay_after=500,
    min_updates=0.25,
)
class BBBPlainOptions(OwnNetworkOptions, ScheduleOptions, LearnerOptions):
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


@dataclass(frozen=True)
class _Posterior(Curvature):
    prior_variance: float
    noise_pseudocount: float

    def noise(self, objective: Objective) -> float:
        count = self.noise_pseudocount
        return objective.variance + 2 * count / (objective.rounds + count)

    def ridge(self, noise: float) -> float:
        return noise / self.prior_variance

    def decay(self, steps: int) -> float:
        """The gradients are noisy, so a constant step size would keep the means from settling."""
        return super().decay(steps) * max(1 / (1 + steps / 2000), 0.05)

    def start(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        """Large output weights pass the hidden layers' noise on to an arm that is seldom played.

        The last hidden units come in twins with opposite output weights, so every value starts at
        0. Otherwise the random start would decide where an arm is tried, and not the posterior.
        """
        start = layers.starting_weights(rng, bound=3.4, last=3.0)
        *hidden, last = layers.matrices(start)
        half = (len(last) - 1) // 2 if hidden else 0
        last[half : 2 * half], last[2 * half :] = -last[:half], 0
        for layer in hidden[-1:]:
            layer[:, half : 2 * half] = layer[:, :half]
        return start


class BBBPlain(ComposedAgent):
    """Bayes by Backprop alone: each decision follows one draw of all the weights."""

    options_type = BBBPlainOptions

    @staticmethod
    def _parts(options: BBBPlainOptions, inputs: Inputs) -> parts.Parts:
        prior = options.prior_variance, options.noise_pseudocount
        posterior = _Posterior(
            options.learning_rate, 0.0, options.drawn, 1.0, *prior, half_life=options.half_life
        )
        network = parts.network(options, posterior, inputs)
        model = SummedConfig(None, 1.0, parts.trainer(options, network))
        scaler = ScalerConfig(inputs.is_image, inputs.crossing, is_off=bool(inputs.as_given))
        # Its noise is judged by the errors of a network that trains as the rounds come.
        return parts.Parts(scaler, model, Thompson(), pretrains=False)
