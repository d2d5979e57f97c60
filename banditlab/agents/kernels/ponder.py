"""Compiled passes through `PonderNet(RNNStep(...))`, laid out as in `mlp`.

The three layers are those from the input, from the state, and the head, whose last output is the
halting logit.
"""

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.mlp import add_rows, fill_layer_gradient, layer_of
from banditlab.agents.kernels.vector_math import exp, f32, softplus_and_slope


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
def unroll(
    weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step and row: the one output that the row names, the halting logit and the state."""
    rows, hidden = len(inputs), sizes[1]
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
    heads = np.dot(states.reshape(-1, hidden), head[:-1]).reshape(steps, rows, -1)
    values, logits = np.empty((steps, rows)), np.empty((steps, rows), f32)
    for step in range(steps):
        for i in range(rows):
            values[step, i] = heads[step, i, outputs[i]] + head[-1, outputs[i]]
            logits[step, i] = heads[step, i, -1] + head[-1, -1]
    return values, logits, states


@kernel
def halting_gradient(
    losses: np.ndarray, logits: np.ndarray, log_prior: np.ndarray, beta: float, halts: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each step and row: the chance of halting, and the ponder loss's slope in the logit.

    Unless it `halts`, only the last step counts.
    """
    steps, rows = losses.shape
    chances, by_logit = np.zeros((steps, rows)), np.zeros((steps, rows))
    lambdas, costs = np.zeros(steps), np.zeros(steps)
    for i in range(rows):
        log_reached = np.float64(0)
        for step in range(0 if halts else steps - 1, steps):
            log_chance = log_reached
            if step < steps - 1:
                softplus, lambdas[step] = softplus_and_slope(logits[step, i])
                log_chance += logits[step, i] - softplus
                log_reached -= softplus
            chances[step, i] = chance = exp(f32(log_chance))
            costs[step] = chance * (losses[step, i] + beta * (log_chance - log_prior[step]))
        later = costs[-1]
        for step in range(steps - 2 if halts else -1, -1, -1):
            by_logit[step, i] = (1 - lambdas[step]) * costs[step] - lambdas[step] * later
            later += costs[step]
    return chances, by_logit


@kernel
def backward(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    states: np.ndarray,
    by_value: np.ndarray,
    by_logit: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`, given the loss's slopes in the values and logits from `unroll`."""
    steps, rows, hidden = states.shape
    from_state, head = layer_of(weights, sizes, 1), layer_of(weights, sizes, 2)
    all_states, by_head = states.reshape(-1, hidden), np.zeros((steps * rows, sizes[3]), f32)
    for step in range(steps):
        for i in range(rows):
            by_head[step * rows + i, outputs[i]] = by_value[step, i]
            by_head[step * rows + i, -1] = by_logit[step, i]
    fill_layer_gradient(all_states, by_head, layer_of(gradient, sizes, 2))
    by_state = np.dot(by_head, head[:-1].T).reshape(steps, rows, hidden)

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
