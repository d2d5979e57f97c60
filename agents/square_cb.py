"""An exploration rule as a function of the posterior's means. Copy this file to start your own.

banditlab run --agent agents/square_cb.py:agent
"""

import numpy as np
from gymnasium import Space

import banditlab


def square_cb(posterior: banditlab.Posterior, allowed: np.ndarray) -> np.ndarray:
    """SquareCB (Foster and Rakhlin 2020, arXiv:2002.04926): a chance falls as 1 / the arm's gap."""
    means = np.where(allowed, posterior.mean, -np.inf) / posterior.reward_scale
    gaps = means.max(axis=1, keepdims=True) - means
    arms = allowed.sum(axis=1, keepdims=True)
    chances = 1 / (arms + 10 * np.sqrt(arms * (posterior.rounds + 1)) * gaps)
    is_best = gaps == 0
    left_over = 1 - chances.sum(axis=1, keepdims=True)
    return chances + left_over * is_best / is_best.sum(axis=1, keepdims=True)


def agent(observation_space: Space, action_space: Space, **options: object) -> object:
    return banditlab.make_agent(
        "bbb-thompson", observation_space, action_space, exploration=square_cb, **options
    )
