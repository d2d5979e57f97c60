"""Passes through a regression for each arm.

An intercept follows the inputs' weights. Each arm's covariance is an array of its own, so that an
update copies only those that it changes; a kernel is given their addresses.
Skipping inputs that are 0 pays well on one-hot features, radial units and ReLUs.
"""

from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.logistic import filtered

_FEW_ROWS = 3  # for so few, a loop is quicker than BLAS
index = np.uint64  # a signed one would be checked for wrapping round at every step


def _to_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))


_pointer: Any = intrinsic(lambda _, at: (types.CPointer(types.float64)(types.int64), _to_pointer))


@kernel
def address(array: np.ndarray) -> int:
    return array.ctypes.data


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
def moments(weights: np.ndarray, covariances: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The mean and the variance: 2 × rows × arms. It reads only the lower triangles."""
    arms, width = weights.shape
    found = np.empty((2, len(inputs), arms))
    row, live = np.empty(width), np.empty(width, index)
    for at in range(len(inputs)):
        count = _load(inputs, at, row, live)
        for arm in range(arms):
            covariance = carray(_pointer(covariances[arm]), (width, width))
            mean = variance = 0.0
            for position in range(count):
                i, left = live[position], 0.0
                if _is_sparse(count, width):
                    k = index(0)
                    while live[k] < i:
                        left += covariance[i, live[k]] * row[live[k]]
                        k += index(1)
                else:
                    for j in range(i):
                        left += covariance[i, j] * row[j]
                variance += row[i] * (2 * left + covariance[i, i] * row[i])
                mean += row[i] * weights[arm, i]
            found[0, at, arm], found[1, at, arm] = mean, max(variance, 0.0)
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
def absorb(
    weights: np.ndarray,
    covariance: np.ndarray,
    inputs: np.ndarray,
    arms: np.ndarray,
    arm: int,
    targets: np.ndarray,
    row_weights: np.ndarray,
    offset: float | None,
    least_leverage: float,
    found: np.ndarray,
) -> np.ndarray:
    """The Kalman update for each of `arm`'s rows in turn. It returns the new covariance.

    The likelihood is logistic with this `offset`, or else Gaussian with precisions `row_weights`.
    `weights` is changed in place. `found` gets each row's mean and variance beforehand, and its
    site's precision and precision × mean.

    Every row moves the mean. Narrowing the covariance is most of the work, so rows with little
    leverage are sampled for that, in proportion to it, and weighted up (Cohen, Musco and Pachocki
    2016, "Online row sampling").
    """
    rows, width, own = np.flatnonzero(arms == arm), len(covariance), weights[arm]
    design = np.ones((len(rows), width))
    for i in range(len(rows)):
        for j in range(width - 1):
            design[i, j] = inputs[rows[i], j]
    gains, kept = _product(design, covariance), 0
    for i in range(len(rows)):
        at, row, gain = rows[i], design[i], gains[i]
        for earlier in gains[:kept]:  # the covariance itself is changed once, at the end
            overlap = _dot(earlier, row)
            for j in range(width):
                gain[j] -= overlap * earlier[j]
        mean, variance = _dot(own, row), max(_dot(gain, row), 0.0)
        if offset is None:
            precision, slope = row_weights[at], row_weights[at] * (targets[at] - mean)
        else:
            precision, slope = filtered(mean + offset, variance, targets[at], row_weights[at])
        found[0, at], found[1, at] = mean, variance
        found[2, at], found[3, at] = precision, precision * mean + slope
        step = slope / (1 + precision * variance)
        if not abs(step) < np.inf:
            raise FloatingPointError("the model gave a value that is not a finite number")
        for j in range(width):
            own[j] += step * gain[j]
        chance = min(precision * variance / least_leverage, 1.0) if least_leverage else 1.0
        if (variance * 1e9) % 1 < chance:  # its low digits serve as a uniform draw
            root = np.sqrt(precision / (chance + precision * variance))
            for j in range(width):
                gains[kept, j] = root * gain[j]
            kept += 1
    return _downdated(covariance, gains[:kept]) if kept else covariance


@kernel
def _product(design: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    if len(design) > _FEW_ROWS and not _is_sparse(np.count_nonzero(design[0]), len(covariance)):
        return design @ covariance
    gains, live = np.zeros(design.shape), np.empty(design.shape[1], index)
    for i in range(len(design)):
        row, gain, count = design[i], gains[i], 0
        for k in range(len(row)):
            live[index(count)] = k
            count += row[k] != 0
        for k in range(0, count - 3, 4):  # four at a time, to spare loads and stores
            a, b, c, d = live[k], live[k + 1], live[k + 2], live[k + 3]
            p, q, r, s = row[a], row[b], row[c], row[d]
            for j in range(len(gain)):
                gain[j] += (
                    p * covariance[a, j]
                    + q * covariance[b, j]
                    + r * covariance[c, j]
                    + s * covariance[d, j]
                )
        for a in live[count - count % 4 : count]:
            p = row[a]
            for j in range(len(gain)):
                gain[j] += p * covariance[a, j]
    return gains


@kernel
def _downdated(covariance: np.ndarray, gains: np.ndarray) -> np.ndarray:
    width = len(covariance)
    if len(gains) > _FEW_ROWS:
        after = gains.T @ gains
        for i in range(width):
            for j in range(width):
                after[i, j] = covariance[i, j] - after[i, j]
        return after
    after, padded = np.empty((width, width)), np.zeros((_FEW_ROWS, width))
    for i, j in np.ndindex(gains.shape):  # assigning to a slice takes seconds to compile
        padded[i, j] = gains[i, j]
    first, second, third = padded[0], padded[1], padded[2]
    for i in range(width):
        a, b, c = first[i], second[i], third[i]
        for j in range(width):
            after[i, j] = covariance[i, j] - (a * first[j] + b * second[j] + c * third[j])
    return after


@inline
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@kernel
def scatter(means: np.ndarray, spreads: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Turn `normals`, which end in rows × arms, into draws with these means and deviations."""
    for decision, draw, row, arm in np.ndindex(normals.shape):
        at = decision, draw, row, arm
        normals[at] = means[row, arm] + spreads[row, arm] * normals[at]
    return normals
