"""Passes through a regression for each arm. An intercept follows the features' weights."""

import numpy as np

from banditlab.agents.kernels.vector_math import kernel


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
def moments(weights: np.ndarray, covariance: np.ndarray, features: np.ndarray) -> np.ndarray:
    found = np.empty((2, len(features), len(weights)))
    for i in range(len(features)):
        for arm in range(len(weights)):
            variance = _dot(_times_row(covariance[arm], features[i]), features[i])
            found[0, i, arm] = _dot(weights[arm], features[i])
            found[1, i, arm] = np.sqrt(max(variance, 0.0))
    return found


@kernel
def residuals(
    weights: np.ndarray, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    found = np.empty(len(rewards))
    for i in range(len(rewards)):
        found[i] = rewards[i] - _dot(weights[arms[i]], features[i])
    return found


@kernel
def observe(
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


@kernel
def add_up_draws(
    moments: np.ndarray, noise: np.ndarray, normals: np.ndarray, unit: float, outputs: np.ndarray
) -> np.ndarray:
    """Turn `normals`, which end in rows × arms, into draws of a regression plus a network."""
    for decision, draw, row, arm in np.ndindex(normals.shape):
        at = (decision, draw, row, arm)
        stray = noise[arm] * moments[1, row, arm] * normals[at]
        normals[at] = moments[0, row, arm] + stray + unit * outputs[at]
    return normals
