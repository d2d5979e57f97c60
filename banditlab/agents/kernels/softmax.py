"""A ReLU network, laid out as in `mlp`, whose outputs go through a softmax over the arms."""

import numpy as np

from banditlab.agents.kernels import mlp
from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import exp, f32, log


@inline
def _exponentiate(scores: np.ndarray) -> f32:
    """In place, with the highest at 1. It returns their sum."""
    highest, total = scores.max(), f32(0)
    for arm in range(len(scores)):
        scores[arm] = exp(scores[arm] - highest) + f32(1e-4)  # so that no log odds pass ±9
        total += scores[arm]
    return total


@kernel
def log_odds(weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, arms: int) -> np.ndarray:
    """Among the first `arms`. Any others get 0."""
    outputs, found = mlp.forward(weights, sizes, inputs), np.zeros((len(inputs), sizes[-1]))
    for at in range(len(outputs)):
        odds = outputs[at, :arms]
        total = _exponentiate(odds)
        for arm in range(len(odds)):
            found[at, arm] = log(odds[arm] / max(total - odds[arm], f32(1e-4)))
    return found


@kernel
def fill_gradient(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    arms: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    """Of the log loss of each played arm's chance. It returns their errors."""
    activations = mlp.forward_minibatch(weights, sizes, inputs, arms)[1]
    delta = activations[-len(inputs) * sizes[-1] :].reshape(len(inputs), sizes[-1])
    errors = np.empty(len(inputs))
    for at in range(len(inputs)):
        row = delta[at]
        total = _exponentiate(row)
        own = row[arms[at]]
        errors[at] = own / total - targets[at]
        by_others = 1 / total - (1 - targets[at]) / max(total - own, f32(1e-4))
        for arm in range(len(row)):
            row[arm] *= shares[at] * by_others
        row[arms[at]] = shares[at] * errors[at]
    mlp.propagate(weights, sizes, inputs, activations, delta, gradient)
    return errors
