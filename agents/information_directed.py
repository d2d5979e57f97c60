"""An exploration rule as a class, over draws from the posterior.

banditlab run --agent agents/information_directed.py:agent
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import Space

import banditlab


@dataclass(frozen=True)
class InformationDirected:
    """Variance-based information-directed sampling (Russo and Van Roy 2014, arXiv:1403.5556).

    It plays the arm with the least squared regret for what it tells about the best arm. The paper
    also allows a mixture of two arms.
    """

    draws: int = 64

    def __call__(self, posterior: banditlab.Posterior, allowed: np.ndarray) -> np.ndarray:
        values = posterior.sample(self.draws) / posterior.reward_scale  # draws × rows × arms
        playable = np.where(allowed, values, -np.inf)
        regret = (playable.max(axis=2, keepdims=True) - values).mean(axis=0)
        is_best = np.eye(allowed.shape[1])[playable.argmax(axis=2)]
        # The variance of an arm's mean, over which arm is best.
        shifts = np.einsum("drb,dra->rba", is_best, values - values.mean(axis=0))
        wins = np.maximum(is_best.sum(axis=0), 1)[..., None]
        information = (shifts**2 / wins).sum(axis=1) / self.draws
        ratio = np.where(allowed, regret**2 / (information + 1e-12), np.inf)
        return ratio == ratio.min(axis=1, keepdims=True)


def agent(observation_space: Space, action_space: Space, **options: object) -> object:
    rule = InformationDirected()
    return banditlab.make_agent(
        "bbb-thompson", observation_space, action_space, exploration=rule, **options
    )
