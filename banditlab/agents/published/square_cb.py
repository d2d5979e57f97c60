"""Foster and Rakhlin 2020, "Beyond UCB: optimal and efficient contextual bandits with regression
oracles" (arXiv:2002.04926), Algorithm 1.

The oracle is online ridge regression. For another, see `banditlab.compose`.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.agents.policies.square_cb import inverse_gap_weights
from banditlab.agents.published.algorithm import PublishedAgent
from banditlab.agents.published.ridge import Ridge, RidgeOptions
from banditlab.options import with_defaults


@with_defaults(intercept=True)
class SquareCBOptions(RidgeOptions):
    gamma_scale: PositiveFloat = 30.0
    """γ is this × rounds ** gamma_exponent. The default suits rewards in [0, 1]."""
    gamma_exponent: NonNegativeFloat = 0.5
    """How fast γ grows. With 0 it is constant, as in the paper, which knows the horizon."""


@dataclass(frozen=True)
class _InverseGaps(Policy):
    gamma: float

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        """p = 1 / (μ + γ × the gap to the best arm b), with μ = K. Arm b gets what is left."""
        return inverse_gap_weights(posterior.mean, allowed, np.array(self.gamma))


class _Algorithm(Ridge):
    def policy(self) -> Policy:
        options, rounds = self.config.options, max(self.rewards.plays.sum(), 1)
        return _InverseGaps(options.gamma_scale * rounds**options.gamma_exponent)


class SquareCBPaper(PublishedAgent):
    """SquareCB (Foster and Rakhlin 2020) with a ridge regression, on raw features and rewards."""

    options_type, algorithm = SquareCBOptions, _Algorithm
