"""Compiled passes through a ReLU network whose parameters lie in one flat float32 vector.

`sizes` lists the widths from input to output. Each layer takes (inputs + 1) × outputs numbers:
its weights, then its biases.
"""

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import f32, fill_normal


@inline
def layer_of(flat: np.ndarray, sizes: np.ndarray, index: int) -> np.ndarray:
    start = 0
    for before in range(index):
        start += (sizes[before] + 1) * sizes[before + 1]
    rows, columns = sizes[index] + 1, sizes[index + 1]
    return flat[start : start + rows * columns].reshape(rows, columns)


@inline
def _floor(sizes: np.ndarray, index: int) -> f32:
    """ReLU on every layer but the last."""
    return f32(0) if index < len(sizes) - 2 else f32(-np.inf)


@kernel
def add_rows(layer: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """out = (inputs, 1) @ layer, reading only the rows of non-zero inputs, four at a time."""
    live, count = np.empty(len(inputs), np.uint64), 0
    for i in range(len(inputs)):
        live[np.uint64(count)] = i
        count += inputs[i] != 0
    biases = layer[-1]
    for j in range(len(out)):
        out[j] = biases[j]
    for k in range(0, count - 3, 4):
        a, b, c, d = live[k], live[k + 1], live[k + 2], live[k + 3]
        p, q, r, s = inputs[a], inputs[b], inputs[c], inputs[d]
        for j in range(len(out)):
            out[j] += p * layer[a, j] + q * layer[b, j] + r * layer[c, j] + s * layer[d, j]
    for k in range(count - count % 4, count):
        a, p = live[k], inputs[live[k]]
        for j in range(len(out)):
            out[j] += p * layer[a, j]


@kernel
def forward(weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Rows × outputs. A row's result does not depend on the other rows."""
    outputs = np.empty((len(inputs), sizes[-1]), f32)
    for row in range(len(inputs)):
        units = inputs[row]
        for index in range(len(sizes) - 1):
            out = outputs[row] if index == len(sizes) - 2 else np.empty(sizes[index + 1], f32)
            add_rows(layer_of(weights, sizes, index), units, out)
            floor = _floor(sizes, index)
            for j in range(len(out)):
                out[j] = max(out[j], floor)
            units = out
    return outputs


@kernel
def hidden_units(weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Those of the last hidden layer, for many rows."""
    for index in range(len(sizes) - 2):
        layer = layer_of(weights, sizes, index)
        inputs = np.dot(inputs, layer[:-1])
        for line in inputs:
            for j in range(len(line)):
                line[j] = max(line[j] + layer[-1, j], f32(0))
    return inputs


@kernel
def last_hidden_layer(
    mu: np.ndarray, variance: np.ndarray, sizes: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    """The mean and variance of each unit, 2 × rows × units. `sizes` ends with that layer.

    To first order: a unit passes on its input's variance wherever its mean is above 0.
    """
    found = np.empty((2, len(inputs), sizes[-1]), f32)
    below, above = np.empty((2, sizes.max()), f32), np.empty((2, sizes.max()), f32)
    live = np.empty(sizes.max(), np.uint64)
    for row in range(len(inputs)):
        for i in range(sizes[0]):
            below[0, i], below[1, i] = inputs[row, i], 0
        for index in range(len(sizes) - 1):
            means, variances = layer_of(mu, sizes, index), layer_of(variance, sizes, index)
            width, count = sizes[index + 1], 0
            for i in range(sizes[index]):
                live[np.uint64(count)] = i
                count += below[0, i] != 0
            for j in range(width):
                above[0, j], above[1, j] = means[-1, j], variances[-1, j]
            for i in live[:count]:
                value, unsure = below[0, i], below[1, i]
                square = value * value + unsure
                for j in range(width):
                    above[0, j] += value * means[i, j]
                for j in range(width):
                    above[1, j] += square * variances[i, j] + unsure * means[i, j] ** 2
            for j in range(width):
                below[0, j] = max(above[0, j], f32(0))
                below[1, j] = above[1, j] * f32(above[0, j] > 0)
        for j in range(sizes[-1]):
            found[0, row, j], found[1, row, j] = below[0, j], below[1, j]
    return found


@kernel
def draw_one_row(
    mu: np.ndarray, variance: np.ndarray, sizes: np.ndarray, row: np.ndarray, draws: int, key: int
) -> np.ndarray:
    """Draws × outputs, distributed exactly as if all the weights had been drawn.

    For a single row each unit's input is Gaussian, so one random number a unit is enough
    (Kingma, Salimans and Welling 2015, arXiv:1506.02557).
    """
    noise = np.empty(2 * (draws * sizes[1:].sum() // 2 + 1), f32)
    fill_normal(noise, key)
    units = row.reshape(1, -1)
    for index in range(len(sizes) - 1):
        width, floor = sizes[index + 1], _floor(sizes, index)
        mean, spread, squares = (
            np.empty(width, f32),
            np.empty(width, f32),
            np.empty(sizes[index], f32),
        )
        drawn = np.empty((draws, width), f32)
        for draw in range(draws):
            if draw < len(units):  # every draw shares the first layer's input
                inputs = units[draw]
                for i in range(len(inputs)):
                    squares[i] = inputs[i] * inputs[i]
                add_rows(layer_of(mu, sizes, index), inputs, mean)
                add_rows(layer_of(variance, sizes, index), squares, spread)
            out = drawn[draw]
            for j in range(width):
                out[j] = max(mean[j] + np.sqrt(spread[j]) * noise[j], floor)
            noise = noise[width:]
        units = drawn
    return units


@inline
def fill_layer_gradient(inputs: np.ndarray, delta: np.ndarray, gradient: np.ndarray) -> None:
    np.dot(inputs.T, delta, gradient[:-1])
    bias_gradient = gradient[-1]
    bias_gradient[:] = 0
    for i in range(len(delta)):
        line = delta[i]
        for j in range(len(line)):
            bias_gradient[j] += line[j]


@inline
def _units_of(activations: np.ndarray, sizes: np.ndarray, rows: int, index: int) -> np.ndarray:
    start = rows * sizes[1 : index + 1].sum()
    return activations[start : start + rows * sizes[index + 1]].reshape(rows, sizes[index + 1])


@kernel
def forward_minibatch(
    weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's value for the one output that it names, and the activations for `backward`."""
    rows, below = len(inputs), inputs
    activations = np.empty(rows * sizes[1:].sum(), f32)
    for index in range(len(sizes) - 1):
        layer, floor = layer_of(weights, sizes, index), _floor(sizes, index)
        units, biases = _units_of(activations, sizes, rows, index), layer[-1]
        np.dot(below, layer[:-1], units)
        for i in range(rows):
            line = units[i]
            for j in range(len(line)):
                line[j] = max(line[j] + biases[j], floor)
        below = units
    values = np.empty(rows)
    for i in range(rows):
        values[i] = below[i, outputs[i]]
    return values, activations


@kernel
def backward(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    activations: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`, given the loss's slope in each value from `forward_minibatch`."""
    rows = len(inputs)
    delta = np.zeros((rows, sizes[-1]), f32)
    for i in range(rows):
        delta[i, outputs[i]] = slopes[i]
    propagate(weights, sizes, inputs, activations, delta, gradient)


@kernel
def propagate(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    activations: np.ndarray,
    delta: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The same, given the slope in every output."""
    rows = len(inputs)
    for index in range(len(sizes) - 2, 0, -1):
        below = _units_of(activations, sizes, rows, index - 1)
        fill_layer_gradient(below, delta, layer_of(gradient, sizes, index))
        delta = _delta_below(delta, layer_of(weights, sizes, index), below)
    fill_layer_gradient(inputs, delta, layer_of(gradient, sizes, 0))


@kernel
def gauss_newton(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    activations: np.ndarray,
    shares: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Fill `diagonal` with each weight's squared gradient of a row's value, summed by `shares`."""
    rows = len(inputs)
    delta = np.zeros((rows, sizes[-1]), f32)
    for i in range(rows):
        delta[i, outputs[i]] = np.sqrt(shares[i])
    for index in range(len(sizes) - 2, 0, -1):
        below = _units_of(activations, sizes, rows, index - 1)
        fill_layer_gradient(below * below, delta * delta, layer_of(diagonal, sizes, index))
        delta = _delta_below(delta, layer_of(weights, sizes, index), below)
    fill_layer_gradient(inputs * inputs, delta * delta, layer_of(diagonal, sizes, 0))


@inline
def _delta_below(delta: np.ndarray, layer: np.ndarray, below: np.ndarray) -> np.ndarray:
    delta = np.dot(delta, layer[:-1].T)
    flat, active = delta.reshape(-1), below.reshape(-1)
    for j in range(len(flat)):
        flat[j] *= f32(active[j] > 0)  # a branch would compile to slow masked stores
    return delta
