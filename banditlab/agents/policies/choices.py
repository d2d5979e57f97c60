"""Picking arms from scores and from distributions. `allowed` has a boolean for each arm."""

import numpy as np

from banditlab.agents.kernels.wins import lone_winner
from banditlab.agents.models.model import require_finite


def any_arm(arms: int, allowed: np.ndarray | None, rng: np.random.Generator) -> int:
    choices = range(arms) if allowed is None else np.flatnonzero(allowed)
    return int(choices[int(rng.random() * len(choices))])


def best_arm(scores: np.ndarray, allowed: np.ndarray | None, rng: np.random.Generator) -> int:
    """The allowed arm with the highest score. Ties break at random."""
    if allowed is not None:
        scores = np.where(allowed, scores, -np.inf)
    if (best := lone_winner(scores)) >= 0:
        return best
    best = int(scores.argmax())  # a NaN, if there is one
    require_finite(scores[best])
    return any_arm(len(scores), scores == scores[best], rng)


def chance_of_best(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The distribution of `best_arm`, along the last axis."""
    scores = np.where(allowed, scores, -np.inf)
    best = scores.max(axis=-1, keepdims=True)
    require_finite(best.sum())
    return evenly(scores == best)


def evenly(allowed: np.ndarray) -> np.ndarray:
    """The uniform distribution over each row's allowed arms; zeros where there are none."""
    return allowed / np.maximum(allowed.sum(axis=-1, keepdims=True), 1)


def draw_arms(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An arm for each row. One with chance 0 is never drawn, whatever the rounding."""
    totals = probabilities.cumsum(axis=1)
    points = (1 - rng.random((len(totals), 1))) * totals[:, -1:]
    return (totals < points).sum(axis=1)
