"""A policy's value from a log, as the mean of a term for each row.

IPS is Horvitz and Thompson's (1952); for SNIPS see Swaminathan and Joachims (2015), and for the
doubly robust estimator Dudík, Langford and Li (2011, arXiv:1103.4601).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.offline.samples import Sample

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
    sample: Sample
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
    sample: Sample,
    weights: np.ndarray,
    rewards: np.ndarray,
    model: Modelled | None,
    clip: float | None,
) -> Estimate:
    mean, clipped = sample.mean, weights if clip is None else weights.clip(max=clip)
    lacking = 1 - mean(weights) - 3 * sample.standard_error(weights)
    unseen, weights = max(lacking, 0.0) + mean(weights - clipped), clipped
    if estimator == "ips":
        terms = weights * rewards
        return Estimate(sample, mean(terms), terms, weights, 0.0, unseen)
    if estimator == "snips":
        if not weights.any():
            return Estimate(sample, np.nan, weights + mean(rewards), weights, mean(rewards), 1)
        weights = weights / mean(weights)
        value = mean(weights * rewards)
        return Estimate(sample, value, value + weights * (rewards - value), weights, value, unseen)
    assert model is not None
    terms, direct = model.policy + weights * (rewards - model.taken), mean(model.policy)
    value = mean(terms) if estimator == "dr" else direct
    return Estimate(sample, value, terms, weights, direct, unseen)


def as_logged(sample: Sample, rewards: np.ndarray) -> Estimate:
    """The logged policy needs no estimator."""
    value = sample.mean(rewards)
    return Estimate(sample, value, rewards, np.ones(len(rewards)), value)
