"""Expectation propagation (Minka 2001) for logistic regression, in a form that cannot diverge.

A round's evidence is taken by the probit approximation (MacKay 1992): the logit shrinks as its
variance grows. With the cavity variances held still, the fixed point of the means is the maximum of
a concave function. Updating all the sites at once is a Newton step on that function, which
overshoots when many rounds are alike. So `ascend` searches along a line instead.
"""

import math

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import exp, f32

_LEAST_GAIN = 0.02  # in nats
_MOST_STEPS = 50


@inline
def _evidence(logit: f32, shrinkage: f32, target: f32) -> tuple[f32, f32]:
    """The slope of a round's log evidence in its cavity's mean, and minus the curvature."""
    chance = f32(1) / (f32(1) + exp(-shrinkage * logit))
    spread = max(chance * (f32(1) - chance), f32(1e-6))
    return shrinkage * (target - chance), shrinkage * shrinkage * spread


@inline
def _shrinkage(variance: f32) -> f32:
    return f32(1) / np.sqrt(f32(1) + f32(math.pi / 8) * variance)


@inline
def filtered(logit: float, variance: float, target: float, weight: float) -> tuple[float, float]:
    """A new round's site: its precision, and its slope at `logit`.

    A weight above 1 is taken a part at a time, as that many copies of the round would be.
    """
    precision = total = done = moved = 0.0
    while done < weight:
        part = min(max(1.0, done / 4), weight - done)
        left = variance / (1 + variance * precision)
        slope, curvature = _evidence(f32(logit + moved), _shrinkage(f32(left)), f32(target))
        size = part / (1 - left * curvature)
        precision, total = precision + size * curvature, total + size * (slope + curvature * moved)
        moved, done = total * variance / (1 + variance * precision), done + part
    return precision, total


@kernel
def sites(
    logits: np.ndarray, cavities: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each round's precision and slope, given its logit's posterior mean and cavity variance."""
    precisions, slopes = np.empty(len(logits)), np.empty(len(logits))
    for i in range(len(logits)):
        logit, variance, target = f32(logits[i]), f32(cavities[i]), f32(targets[i])
        shrinkage, slope, precision = _shrinkage(variance), f32(0), f32(0)
        for _ in range(3):  # Newton's method for the cavity's mean, which is logit - variance·slope
            at_cavity, curvature = _evidence(logit - variance * slope, shrinkage, target)
            size = f32(1) / (f32(1) - variance * curvature)
            slope, precision = slope + size * (at_cavity - slope), size * curvature
        precisions[i], slopes[i] = weights[i] * precision, weights[i] * slope
    return precisions, slopes


@kernel
def _best_step(
    logits: np.ndarray,
    moves: np.ndarray,
    cavities: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    prior_slope: float,
    prior_curvature: float,
) -> tuple[float, np.ndarray]:
    """How far to go along `moves`, and the slopes there: Newton's method within a bracket."""
    low, high, step = 0.0, np.inf, 1.0
    for _ in range(_MOST_STEPS):
        precisions, slopes = sites(logits + step * moves, cavities, targets, weights)
        slope = prior_slope - step * prior_curvature + slopes @ moves
        change = slope / (prior_curvature + precisions @ moves**2)
        if abs(change) <= 0.1 * step and abs(slope) * step < 1:
            break
        low, high = (step, high) if slope > 0 else (low, step)
        step = step + change if low < step + change < high else (low + min(high, 3 * step)) / 2
    return step, slopes


@kernel
def ascend(
    coefficients: np.ndarray,
    covariance: np.ndarray,
    prior_mean: np.ndarray,
    prior_variance: np.ndarray,
    inputs: np.ndarray,
    logits: np.ndarray,
    cavities: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Move `coefficients`, and `logits` with them, to the fixed point of the means.

    It takes conjugate gradients, with `covariance` as the preconditioner. The intercept is last.
    """
    direction, last_gradient = np.zeros(len(coefficients)), np.zeros(len(coefficients))
    slopes, last_gain = sites(logits, cavities, targets, weights)[1], np.inf
    moves = np.empty(len(inputs))
    for _ in range(_MOST_STEPS):
        by_prior = (prior_mean - coefficients) / prior_variance
        gradient = by_prior.copy()
        for i in range(len(inputs)):
            slope = slopes[i]
            for j in range(inputs.shape[1]):
                gradient[j] += slope * inputs[i, j]
            gradient[-1] += slope
        natural = covariance @ gradient
        gain = gradient @ natural
        if not gain > 2 * _LEAST_GAIN:
            return
        direction = natural + max((gain - last_gradient @ natural) / last_gain, 0.0) * direction
        if direction @ gradient <= 0:
            direction = natural
        for i in range(len(inputs)):
            move = direction[-1]
            for j in range(inputs.shape[1]):
                move += direction[j] * inputs[i, j]
            moves[i] = move
        prior = (direction / prior_variance) @ direction
        step, slopes = _best_step(
            logits, moves, cavities, targets, weights, by_prior @ direction, prior
        )
        coefficients += step * direction
        logits += step * moves
        last_gradient, last_gain = gradient, gain
