"""Picking arms from scores and from distributions. `allowed` has a boolean for each arm."""

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.models.model import require_finite


@kernel
def best_arms(scores: np.ndarray, allowed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each row, the allowed arm with the highest score. Uniform `points` break the ties."""
    found = np.empty(len(scores), np.int64)
    for row in range(len(scores)):
        best, ties = -np.inf, 0
        for arm in range(scores.shape[1]):
            if allowed[row, arm] and not scores[row, arm] < best:
                if scores[row, arm] != scores[row, arm]:
                    raise FloatingPointError("the model gave a value that is not a finite number")
                best, ties = scores[row, arm], ties * (scores[row, arm] == best) + 1
        left = int(points[row] * ties)
        for arm in range(scores.shape[1]):
            if allowed[row, arm] and scores[row, arm] == best:
                found[row] = arm if left >= 0 else found[row]
                left -= 1
    return found


def chance_of_best(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The distribution of `best_arms`, along the last axis."""
    scores = np.where(allowed, scores, -np.inf)
    best = scores.max(axis=-1, keepdims=True)
    require_finite(best.sum())
    return evenly(scores == best)


def evenly(allowed: np.ndarray) -> np.ndarray:
    """The uniform distribution over each row's allowed arms; zeros where there are none."""
    return allowed / np.maximum(allowed.sum(axis=-1, keepdims=True), 1)


def draw_arms(probabilities: np.ndarray, points: np.ndarray) -> np.ndarray:
    """An arm for each row, by uniform `points`.

    One with chance 0 is never drawn, whatever the rounding.
    """
    totals = probabilities.cumsum(axis=1)
    return (totals < (1 - points[:, None]) * totals[:, -1:]).sum(axis=1)
