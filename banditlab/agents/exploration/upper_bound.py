"""Optimism in the face of uncertainty (Auer 2002; Li et al. 2010, arXiv:1003.0146)."""

from dataclasses import dataclass

import numpy as np

from banditlab.agents.exploration.posterior import ModelPosterior
from banditlab.agents.exploration.rule import ScoringRule


@dataclass(frozen=True)
class UpperBound(ScoringRule):
    """Play the arm that is highest with this many `deviations` added to its mean."""

    deviations: float

    def scores(self, posterior: ModelPosterior) -> np.ndarray:
        return posterior.mean + self.deviations * posterior.std
