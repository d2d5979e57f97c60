"""Weighting a log's rows for learning, where the propensities show that it would mislead."""

import numpy as np
from scipy.special import chdtrc

from banditlab.offline.logged import Logged
from banditlab.offline.samples import effective_count

_BY_CHANCE = 0.01


def training_weights(log: Logged) -> np.ndarray:
    """How many rounds each row counts as. Only whole numbers can be counts; others average 1."""
    weights = np.ones(len(log)) if log.weights is None else log.weights
    weights = weights / weights.mean() if (weights % 1).any() else weights
    return weights * _stabilised(log)


def _stabilised(log: Logged) -> np.ndarray:
    """Stabilised inverse propensities (Robins, Hernán and Brumback 2000), or else ones.

    A model allows by itself for whatever the features say of the propensities. What they leave
    unexplained misleads it only if that goes with the rewards, and weights cost precision.
    """
    ones, given, arms = np.ones(len(log)), log.given_propensities, log.actions
    if given is None or not _goes_with_rewards(1 / given, log):
        return ones
    ratios = log.by_context / given
    if not _goes_with_rewards(ratios, log):
        return ones
    for arm in np.flatnonzero(log.counts):
        own = ratios[arms == arm]
        ratios[arms == arm] = own * effective_count(own) / own.sum()
    return ratios


def _goes_with_rewards(weights: np.ndarray, log: Logged) -> bool:
    """Whether weighting would move the arms' mean rewards by more than chance."""
    arms, counts = log.actions, log.counts.clip(1)
    centred = [
        x - (np.bincount(arms, x, len(counts)) / counts)[arms] for x in (weights, log.rewards)
    ]
    products = centred[0] * centred[1] * (np.abs(centred[0]) > 1e-9 * weights)
    sums, squares = np.bincount(arms, products), np.bincount(arms, products**2)
    scores = sums[squares > 0] ** 2 / squares[squares > 0]
    return bool(len(scores) and chdtrc(len(scores), scores.sum()) < _BY_CHANCE)
