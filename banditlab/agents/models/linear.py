"""Bayesian linear regression for each arm, in closed form."""

from collections.abc import Iterable

import numpy as np

from banditlab.agents.vector_math import kernel

Rounds = Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]
"""Chunks of features, arms and rewards."""

_INTERCEPT_RIDGE = 0.01


class LinearModel:
    """Reads the first `width` features, and keeps an intercept after their weights.

    The prior's variance is the noise's over `ridge`, so `covariance` is in units of the noise.
    """

    saved = ("weights", "covariance")

    def __init__(self, width: int, arms: int, ridge: float) -> None:
        self.penalty = np.append(np.full(width, ridge), _INTERCEPT_RIDGE)
        self.weights = np.zeros((arms, width + 1))
        self.covariance = np.tile(np.diag(1 / self.penalty), (arms, 1, 1))

    def moments(self, features: np.ndarray) -> np.ndarray:
        """The posterior mean, and the deviation for unit noise: each rows × arms."""
        return _moments(self.weights, self.covariance, features)

    def residuals(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return _residuals(self.weights, features, arms, rewards)

    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        """Learn one row. Return its residual beforehand, and that one's variance for unit noise."""
        return _observe(self.weights, self.covariance, features, arm, reward)

    def refit(self, rounds: Rounds, origin: float) -> None:
        """Solve afresh, with `origin` as each intercept's prior mean. Rounding drift goes too."""
        width = len(self.penalty) - 1
        precision = np.tile(np.diag(self.penalty), (len(self.weights), 1, 1))
        evidence = np.zeros_like(self.weights)
        for features, arms, rewards in rounds:
            design = np.column_stack([features[:, :width], np.ones(len(features))])
            for arm in np.unique(arms):
                rows = design[arms == arm]
                precision[arm] += rows.T @ rows
                evidence[arm] += rows.T @ (rewards[arms == arm] - origin)
        self.covariance = np.linalg.inv(precision)
        self.weights = (self.covariance @ evidence[..., None])[..., 0]
        self.weights[:, -1] += origin


@kernel
def _dot(weights: np.ndarray, row: np.ndarray) -> float:
    total = weights[-1]
    for i in range(len(weights) - 1):
        total += weights[i] * row[i]
    return total


@kernel
def _times_row(matrix: np.ndarray, row: np.ndarray) -> np.ndarray:
    """A symmetric matrix times (row, 1). Skipping zeros pays well on one-hot features."""
    product = matrix[-1].copy()
    for i in range(len(matrix) - 1):
        if row[i] != 0:
            value, line = row[i], matrix[i]
            for j in range(len(product)):
                product[j] += value * line[j]
    return product


@kernel
def _moments(weights: np.ndarray, covariance: np.ndarray, features: np.ndarray) -> np.ndarray:
    moments = np.empty((2, len(features), len(weights)))
    for i in range(len(features)):
        for arm in range(len(weights)):
            variance = _dot(_times_row(covariance[arm], features[i]), features[i])
            moments[0, i, arm] = _dot(weights[arm], features[i])
            moments[1, i, arm] = np.sqrt(max(variance, 0.0))
    return moments


@kernel
def _residuals(
    weights: np.ndarray, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    residuals = np.empty(len(rewards))
    for i in range(len(rewards)):
        residuals[i] = rewards[i] - _dot(weights[arms[i]], features[i])
    return residuals


@kernel
def _observe(
    weights: np.ndarray, covariance: np.ndarray, features: np.ndarray, arm: int, reward: float
) -> tuple[float, float]:
    """The Sherman-Morrison update."""
    row = features[0]
    gain = _times_row(covariance[arm], row)
    variance = 1 + max(_dot(gain, row), 0.0)
    residual = reward - _dot(weights[arm], row)
    for i in range(len(gain)):
        step, line = gain[i] / variance, covariance[arm, i]
        weights[arm, i] += step * residual
        for j in range(len(gain)):
            line[j] -= step * gain[j]
    return residual, variance
