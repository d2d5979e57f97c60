"""Inverse gap weighting, as in SquareCB (Foster and Rakhlin 2020, arXiv:2002.04926)."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

from banditlab.agents.policies.choices import evenly
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt


@dataclass(frozen=True)
class SquareCB(Policy):
    """γ is `gamma_scale` × √(arms × rounds), for gaps that are measured in reward deviations."""

    gamma_scale: PositiveFloat = 10.0
    needs_uncertainty = False

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        arms = allowed.sum(axis=1, keepdims=True)
        gamma = self.gamma_scale * np.sqrt(arms * (posterior.rounds + 1)) / posterior.reward_scale
        return inverse_gap_weights(posterior.mean, allowed, gamma)


def inverse_gap_weights(means: np.ndarray, allowed: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """An arm's chance is 1 / (arms + γ × its gap to the best). The best get what is left."""
    gaps = np.where(allowed, means, -np.inf).max(axis=1, keepdims=True) - means
    chances = allowed / (allowed.sum(axis=1, keepdims=True) + gamma * gaps.clip(0))
    left = (1 - chances.sum(axis=1, keepdims=True)).clip(0)
    return chances + left * evenly(allowed & (gaps == 0))
