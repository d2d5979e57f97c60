"""A network with one hidden layer that reads the context in its arm's own block of inputs.

`block` is that arm's part of the first layer, features × units. `shared` is 3 × units: the hidden
biases, the output weights, and a row that starts with the output's bias.
"""

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import f32


@inline
def _forward(block: np.ndarray, shared: np.ndarray, x: np.ndarray, gradient: np.ndarray) -> f32:
    """The value. `gradient` gets its gradient in `shared`; that in `block` is x ⊗ the first row."""
    units, value = gradient[1], shared[2, 0]
    for j in range(len(units)):
        units[j] = shared[0, j]
    for i in range(len(x)):
        feature = x[i]
        if feature:
            for j in range(len(units)):
                units[j] += feature * block[i, j]
    for j in range(len(units)):
        units[j] = max(units[j], f32(0))
        value += units[j] * shared[1, j]
        gradient[0, j] = shared[1, j] * f32(units[j] > 0)
    gradient[2, 0] = 1
    return value


@kernel
def value_and_gradient(
    block: np.ndarray, shared: np.ndarray, x: np.ndarray
) -> tuple[float, np.ndarray]:
    gradient = np.zeros_like(shared)
    return _forward(block, shared, x, gradient), gradient


@kernel
def moments(
    block: np.ndarray,
    shared: np.ndarray,
    block_z: np.ndarray,
    shared_z: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """2 × rows: the value, and gᵀ Z⁻¹ g for its gradient g and a diagonal Z."""
    found, gradient = np.empty((2, len(rows))), np.zeros_like(shared)
    for at in range(len(rows)):
        found[0, at] = _forward(block, shared, rows[at], gradient)
        total = f32(0)
        for i, j in np.ndindex(shared.shape):
            total += gradient[i, j] ** 2 / shared_z[i, j]
        for i in range(rows.shape[1]):
            feature = rows[at, i]
            if feature:
                for j in range(shared.shape[1]):
                    total += (feature * gradient[0, j]) ** 2 / block_z[i, j]
        found[1, at] = total
    return found


@kernel
def descend(
    blocks: np.ndarray,
    shared: np.ndarray,
    rows: np.ndarray,
    arms: np.ndarray,
    targets: np.ndarray,
    rates: np.ndarray,
) -> None:
    """A step down half the squared error of each row in turn.

    The steps are implicit (Toulis and Airoldi 2017): none goes past its target, whatever the rate.
    """
    gradient = np.zeros_like(shared)
    for at in range(len(rows)):
        block, x = blocks[arms[at]], rows[at]
        error = _forward(block, shared, x, gradient) - targets[at]
        length = np.dot(gradient[0], gradient[0]) * (1 + np.dot(x, x))
        length += np.dot(gradient[1], gradient[1]) + 1
        step = f32(rates[at] * error / (1 + rates[at] * length))
        for i in range(len(x)):
            size = step * x[i]
            if size:
                for j in range(shared.shape[1]):
                    block[i, j] -= size * gradient[0, j]
        for i in range(3):
            for j in range(shared.shape[1]):
                shared[i, j] -= step * gradient[i, j]
