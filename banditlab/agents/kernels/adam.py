"""The priors' gradients and the Adam step, over a flat vector of weights."""

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import exp, f32, softplus_and_slope

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-12  # the usual 1e-8 would swamp the gradients of ρ, which shrink as 1 / rounds
_BETA1, _BETA2 = ADAM_BETAS
_TINY = 1e-30  # moments are kept clear of subnormal numbers, which many processors handle slowly


@inline
def _corrected(rate: float, step: int) -> tuple[f32, f32]:
    """The learning rate and epsilon with Adam's bias corrections folded in."""
    root = np.sqrt(1 - _BETA2**step)
    return f32(rate * root / (1 - _BETA1**step)), f32(ADAM_EPSILON * root)


@inline
def _adam(first: np.ndarray, second: np.ndarray, i: int, gradient: f32, epsilon: f32) -> f32:
    mean = f32(_BETA1) * first[i] + f32(1 - _BETA1) * gradient
    square = max(f32(_BETA2) * second[i] + f32(1 - _BETA2) * gradient * gradient, f32(_TINY))
    first[i], second[i] = (mean if abs(mean) > f32(_TINY) else f32(0)), square
    return mean / (np.sqrt(square) + epsilon)


@kernel
def draw_weights(mu: np.ndarray, sigma: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = mu[i] + sigma[i] * noise[i]


@kernel
def add_anchor_gradient(
    gradient: np.ndarray, mu: np.ndarray, anchor: np.ndarray, pull: float
) -> None:
    for i in range(len(mu)):
        gradient[i] += f32(pull) * (mu[i] - anchor[i])


@kernel
def add_mixture_gradient(
    gradient: np.ndarray, weights: np.ndarray, pi: float, sigma1: float, sigma2: float, share: float
) -> None:
    """Add `share` times the gradient of -log prior at the drawn weights."""
    wide, narrow = 1 / sigma1**2, 1 / sigma2**2
    log_odds, fall = f32(np.log((1 - pi) * sigma1 / (pi * sigma2))), f32((narrow - wide) / 2)
    wide_pull, narrow_pull = f32(share * wide), f32(share * narrow)
    for i in range(len(weights)):
        odds = exp(log_odds - fall * weights[i] * weights[i])  # of the narrow component
        gradient[i] += weights[i] * (wide_pull + narrow_pull * odds) / (f32(1) + odds)


@kernel
def adam_step(
    mu: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, step: int
) -> None:
    size, epsilon = _corrected(rate, step)
    first, second = moments[0], moments[1]
    for i in range(len(mu)):
        mu[i] -= size * _adam(first, second, i, gradient[i], epsilon)


@kernel
def rho_gradient(
    noise: np.ndarray,
    gradient: np.ndarray,
    sigma: np.ndarray,
    slope: np.ndarray,
    pull: float,
    share: float,
) -> None:
    """Overwrite `noise` with the gradient of ρ, given that of the drawn weights.

    `pull` is the weighted precision of a Gaussian prior, and `share` the weight of the entropy.
    """
    for i in range(len(noise)):
        by_sigma = gradient[i] * noise[i] + f32(pull) * sigma[i] - f32(share) / sigma[i]
        noise[i] = by_sigma * slope[i]


@kernel
def refresh_sigma(
    rho: np.ndarray, sigma: np.ndarray, slope: np.ndarray, variance: np.ndarray
) -> None:
    for i in range(len(rho)):
        value, slope[i] = softplus_and_slope(max(rho[i], f32(-30)))
        sigma[i], variance[i] = value, value * value
