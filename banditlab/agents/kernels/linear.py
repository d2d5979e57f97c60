"""Passes through a regression for each arm.

An intercept follows the inputs' weights, and each covariance holds only its lower triangle.
Skipping inputs that are 0 pays well on one-hot features, radial units and ReLUs.
"""

import numpy as np

from banditlab.agents.kernels.logistic import filtered
from banditlab.agents.kernels.vector_math import inline, kernel

index = np.uint64  # a signed one would be checked for wrapping round at every step


@inline
def _load(inputs: np.ndarray, at: int, row: np.ndarray, live: np.ndarray) -> int:
    """Set `row` to (inputs[at], 1), list in `live` where it is not 0, and return their count."""
    count, last = 0, len(row) - 1
    for i in range(last):
        row[i], live[index(count)] = inputs[at, i], i
        count += row[i] != 0
    row[last], live[count] = 1, last
    return count + 1


@inline
def _is_sparse(live: int, length: int) -> bool:
    """Sparse sums are `while` loops, since `for` compiles to gathers, which can be slow."""
    return 3 * live < length


@kernel
def moments(
    weights: np.ndarray, covariance: np.ndarray, inputs: np.ndarray, arms: np.ndarray | None
) -> np.ndarray:
    """The mean and the variance: 2 × rows × arms. Given each row's own arm, that one alone."""
    width = weights.shape[1]
    found = np.empty((2, len(inputs), len(weights) if arms is None else 1))
    row, live = np.empty(width), np.empty(width, index)
    for at in range(len(inputs)):
        count = _load(inputs, at, row, live)
        for column in range(found.shape[2]):
            arm = index(column if arms is None else arms[at])
            mean = variance = 0.0
            for position in range(count):
                i, left = live[position], 0.0
                if _is_sparse(count, width):
                    k = index(0)
                    while live[k] < i:
                        left += covariance[arm, i, live[k]] * row[live[k]]
                        k += index(1)
                else:
                    for j in range(i):
                        left += covariance[arm, i, j] * row[j]
                variance += row[i] * (2 * left + covariance[arm, i, i] * row[i])
                mean += row[i] * weights[arm, i]
            found[0, at, column], found[1, at, column] = mean, max(variance, 0.0)
    return found


@kernel
def means(weights: np.ndarray, inputs: np.ndarray, arms: np.ndarray | None) -> np.ndarray:
    """The first half of `moments`, at a fraction of the cost."""
    found = np.empty((len(inputs), len(weights) if arms is None else 1))
    for at, column in np.ndindex(found.shape):
        arm = index(column if arms is None else arms[at])
        total = weights[arm, -1]
        for i in range(weights.shape[1] - 1):
            total += weights[arm, i] * inputs[at, i]
        found[at, column] = total
    return found


@kernel
def _project(
    weights: np.ndarray,
    covariance: np.ndarray,
    arm: int,
    row: np.ndarray,
    live: np.ndarray,
    count: int,
    gain: np.ndarray,
) -> tuple[float, float]:
    """A row's mean and variance for `arm`. `gain` is set to the covariance times the row."""
    for i in range(len(gain)):
        left = 0.0  # as in `moments`; a shared function's reference counts would double the time
        if _is_sparse(count, len(gain)):
            k = index(0)
            while live[k] < index(i):
                left += covariance[arm, i, live[k]] * row[live[k]]
                k += index(1)
        else:
            for j in range(i):
                left += covariance[arm, i, j] * row[j]
        gain[i] = left
        if row[i] != 0:
            value = row[i]
            for j in range(i + 1):
                gain[j] += value * covariance[arm, i, j]
    mean = variance = 0.0
    for i in range(len(gain)):
        mean += weights[arm, i] * row[i]
        variance += gain[i] * row[i]
    return mean, max(variance, 0.0)


@kernel
def absorb(
    weights: np.ndarray,
    covariance: np.ndarray,
    inputs: np.ndarray,
    arms: np.ndarray,
    precisions: np.ndarray,
    pulls: np.ndarray,
) -> tuple[float, float]:
    """The Kalman update for each row in turn. It returns the last one's moments beforehand."""
    width, mean, variance = weights.shape[1], 0.0, 0.0
    row, live, gain = np.empty(width), np.empty(width, index), np.empty(width)
    for at in range(len(arms)):
        arm = arms[at]
        count = _load(inputs, at, row, live)
        mean, variance = _project(weights, covariance, arm, row, live, count, gain)
        total = max(1 + precisions[at] * variance, 1e-9)
        slope, curvature = (pulls[at] - precisions[at] * mean) / total, precisions[at] / total
        for i in range(width):
            weights[arm, i] += slope * gain[i]
            step = curvature * gain[i]
            for j in range(i + 1):
                covariance[arm, i, j] -= step * gain[j]
    return mean, variance


@kernel
def absorb_logistic(
    weights: np.ndarray,
    covariance: np.ndarray,
    inputs: np.ndarray,
    arms: np.ndarray,
    targets: np.ndarray,
    offset: float,
) -> np.ndarray:
    """Each row in turn, so that like rows do not all correct the same error.

    It returns their means beforehand, and their sites.
    """
    found = np.empty((3, len(arms)))
    for at in range(len(arms)):
        row, arm = inputs[at : at + 1], arms[at : at + 1]
        before = moments(weights, covariance, row, arm)
        mean, variance = before[0, 0, 0], before[1, 0, 0]
        precision, slope = filtered(mean + offset, variance, targets[at], 1.0)
        found[:, at] = mean, precision, precision * mean + slope
        absorb(weights, covariance, row, arm, found[1, at : at + 1], found[2, at : at + 1])
    return found


@kernel
def deviations(
    variance: np.ndarray, scale: float, noise: np.ndarray, curiosity: float
) -> np.ndarray:
    """Rows × arms, for exploring. `curiosity` widens them where the leverage is high."""
    found = np.empty(variance.shape)
    for row, arm in np.ndindex(found.shape):
        leverage = variance[row, arm] / (variance[row, arm] + noise[arm]) if curiosity else 0.0
        found[row, arm] = scale * np.sqrt(variance[row, arm] * (1 + curiosity * leverage**2))
    return found


@kernel
def scatter(
    moments: np.ndarray, scale: float, noise: np.ndarray, curiosity: float, normals: np.ndarray
) -> np.ndarray:
    """Turn `normals`, which end in rows × arms, into draws with those deviations."""
    spread = deviations(moments[1], scale, noise, curiosity)
    for decision, draw, row, arm in np.ndindex(normals.shape):
        stray = spread[row, arm] * normals[decision, draw, row, arm]
        normals[decision, draw, row, arm] = moments[0, row, arm] + stray
    return normals
