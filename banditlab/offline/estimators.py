"""A policy's value from a log, as the mean of a term for each row.

IPS is Horvitz and Thompson's (1952); for SNIPS see Swaminathan and Joachims (2015), and for the
doubly robust estimator Dudík, Langford and Li (2011, arXiv:1103.4601).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

ESTIMATORS = {
    "ips": "inverse propensity scoring",
    "snips": "self-normalised inverse propensity scoring",
    "dm": "the direct method",
    "dr": "the doubly robust estimator",
}
MODELLED = ("dm", "dr")


class Modelled(NamedTuple):
    """A reward model's view of each row."""

    taken: np.ndarray
    """The mean reward of the logged action."""
    policy: np.ndarray
    """The mean reward of the policy."""


@dataclass(frozen=True)
class Estimate:
    value: float
    terms: np.ndarray
    """Their mean is `value`. For the direct method they are the doubly robust ones."""
    weights: np.ndarray
    """What each row's reward is multiplied by in its term."""
    baseline: float
    """What stands in for a reward that the log does not show."""
    unseen: float = 0.0
    """The share of the policy's choices that the log, or what clipping left of it, lacks."""
    instability: float = 0.0
    """The variance that comes from having learned the policy on this log."""


def estimate(
    estimator: str,
    weights: np.ndarray,
    rewards: np.ndarray,
    model: Modelled | None,
    clip: float | None,
) -> Estimate:
    clipped = weights if clip is None else weights.clip(max=clip)
    lacking = 1 - weights.mean() - 3 * standard_error(weights)
    unseen, weights = max(lacking, 0.0) + (weights - clipped).mean(), clipped
    if estimator == "ips":
        terms = weights * rewards
        return Estimate(terms.mean(), terms, weights, 0.0, unseen)
    if estimator == "snips":
        if not weights.any():
            return Estimate(
                np.nan, np.full(len(weights), rewards.mean()), weights, rewards.mean(), 1
            )
        weights = weights / weights.mean()
        value = (weights * rewards).mean()
        return Estimate(value, value + weights * (rewards - value), weights, value, unseen)
    assert model is not None
    terms, direct = model.policy + weights * (rewards - model.taken), model.policy.mean()
    return Estimate(terms.mean() if estimator == "dr" else direct, terms, weights, direct, unseen)


def as_logged(rewards: np.ndarray) -> Estimate:
    """The logged policy needs no estimator."""
    return Estimate(rewards.mean(), rewards, np.ones(len(rewards)), rewards.mean())


def effective_rows(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def standard_error(values: np.ndarray) -> float:
    return float(values.std() / np.sqrt(max(len(values) - 1, 1)))
