"""Compiled passes through `PonderNet(RNNStep(...))`, laid out as in `mlp_kernels`.

The three layers are those from the input, from the state, and the head, whose last output is the
halting logit.
"""

import numpy as np

from banditlab.agents.models.mlp_kernels import add_rows, fill_layer_gradient, layer_of
from banditlab.agents.vector_math import exp, f32, inline, kernel, softplus_and_slope


@inline
def _tanh(x: f32) -> f32:
    return f32(1) - f32(2) / (f32(1) + exp(f32(2) * x))


@kernel
def forward(
    weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, max_steps: int, threshold: float
) -> tuple[np.ndarray, int]:
    """Rows × outputs, and the steps in all. A row halts once its halting mass is `threshold`."""
    outputs, steps = np.empty((len(inputs), sizes[3]), f32), 0
    drive, state = np.empty(sizes[1], f32), np.empty(sizes[1], f32)
    feedback = np.empty(sizes[1], f32)
    for row in range(len(inputs)):
        add_rows(layer_of(weights, sizes, 0), inputs[row], drive)
        state[:], going_on = 0, np.float64(1)
        for _ in range(max_steps):
            add_rows(layer_of(weights, sizes, 1), state, feedback)
            for j in range(len(state)):
                state[j] = _tanh(drive[j] + feedback[j])
            add_rows(layer_of(weights, sizes, 2), state, outputs[row])
            steps += 1
            going_on /= 1 + exp(outputs[row, -1])
            if going_on <= 1 - threshold:
                break
    return outputs, steps


@kernel
def backpropagate(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    log_prior: np.ndarray,
    beta: float,
    halts: bool,
    gradient: np.ndarray,
) -> np.ndarray:
    """Fill `gradient` with that of Σ share · ponder loss, where a step's loss is error² / 2.

    Unless it `halts`, only the last step counts. Returns each row's root expected squared error.
    """
    rows, steps, hidden = len(inputs), len(log_prior), sizes[1]
    from_input, from_state = layer_of(weights, sizes, 0), layer_of(weights, sizes, 1)
    head = layer_of(weights, sizes, 2)
    drive = np.dot(inputs, from_input[:-1])
    for i in range(rows):
        for j in range(hidden):
            drive[i, j] += from_input[-1, j] + from_state[-1, j]
    states = np.zeros((steps, rows, hidden), f32)
    for step in range(steps):
        if step:
            np.dot(states[step - 1], from_state[:-1], states[step])
        units, driven = states[step].reshape(-1), drive.reshape(-1)
        for j in range(len(units)):
            units[j] = _tanh(units[j] + driven[j])
    all_states = states.reshape(-1, hidden)

    values = np.dot(all_states, head[:-1])
    errors, by_value = _loss(values, head[-1], outputs, targets, shares, log_prior, beta, halts)
    fill_layer_gradient(all_states, by_value, layer_of(gradient, sizes, 2))
    by_state = np.dot(by_value, head[:-1].T).reshape(steps, rows, hidden)

    by_drive, carried = np.zeros((rows, hidden), f32), np.zeros((rows, hidden), f32)
    for step in range(steps - 1, -1, -1):
        delta, units = by_state[step].reshape(-1), states[step].reshape(-1)
        total, later = by_drive.reshape(-1), carried.reshape(-1)
        for j in range(len(delta)):
            delta[j] = (delta[j] + later[j]) * (f32(1) - units[j] * units[j])
            total[j] += delta[j]
        if step:
            np.dot(by_state[step], from_state[:-1].T, carried)
    input_gradient, state_gradient = layer_of(gradient, sizes, 0), layer_of(gradient, sizes, 1)
    fill_layer_gradient(inputs, by_drive, input_gradient)
    state_gradient[:] = 0
    if steps > 1:
        later_deltas = by_state.reshape(-1, hidden)[rows:]
        np.dot(all_states[:-rows].T, later_deltas, state_gradient[:-1])
    for j in range(hidden):
        state_gradient[-1, j] = input_gradient[-1, j]
    return errors


@kernel
def _loss(
    values: np.ndarray,
    biases: np.ndarray,
    outputs: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    log_prior: np.ndarray,
    beta: float,
    halts: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' errors, and the gradient of `values`, which has all rows for each step in turn."""
    rows, steps = len(outputs), len(log_prior)
    errors, by_value = np.empty(rows), np.zeros(values.shape, f32)
    lambdas, costs = np.zeros(steps), np.zeros(steps)
    for i in range(rows):
        log_reached, squared = np.float64(0), np.float64(0)
        for step in range(0 if halts else steps - 1, steps):
            at, log_chance = step * rows + i, log_reached
            if step < steps - 1:
                logit = values[at, -1] + biases[-1]
                softplus, lambdas[step] = softplus_and_slope(logit)
                log_chance += logit - softplus
                log_reached -= softplus
            chance = exp(f32(log_chance))
            error = values[at, outputs[i]] + biases[outputs[i]] - targets[i]
            by_value[at, outputs[i]] = shares[i] * chance * error
            costs[step] = chance * (error**2 / 2 + beta * (log_chance - log_prior[step]))
            squared += chance * error**2
        errors[i], later = np.sqrt(squared), costs[-1]
        for step in range(steps - 2 if halts else -1, -1, -1):
            change = (1 - lambdas[step]) * costs[step] - lambdas[step] * later
            by_value[step * rows + i, -1] = shares[i] * change
            later += costs[step]
    return errors, by_value
