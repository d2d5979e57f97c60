"""Optimism in the face of uncertainty (Auer 2002; Li et al. 2010, arXiv:1003.0146)."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat

from banditlab.agents.policies.policy import ScoringPolicy
from banditlab.agents.policies.posterior import PosteriorAt


@dataclass(frozen=True)
class UpperBound(ScoringPolicy):
    """Play the arm that is highest with `width` deviations added to its mean."""

    width: NonNegativeFloat = 1.4
    is_steady = True

    def scores(self, posterior: PosteriorAt) -> np.ndarray:
        return posterior.mean + self.width * posterior.std
