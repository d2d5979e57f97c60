"""Gaussian weights whose σ is trained by gradient, as Blundell et al. did. `bbb-paper` has them."""

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.vector_math import exp, f32, softplus_and_slope
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.network import Objective
from banditlab.agents.models.networks.posteriors import MeanField
from banditlab.agents.models.networks.weights import GaussianWeights, adam_step, add_anchor_gradient


class MeanFieldWeights(GaussianWeights):
    """Each σ is softplus(ρ), and Adam trains ρ too."""

    config: MeanField

    def __init__(self, layers: Layers, start: np.ndarray, config: MeanField) -> None:
        super().__init__(layers, start, config)
        if config.prior != "anchored":
            self.anchor[:] = 0
        self.rho, self.slope = np.zeros_like(self.mu), np.zeros_like(self.mu)
        for span, inputs in layers.spans:
            self.rho[span] = np.log(np.expm1(config.init_sigma / np.sqrt(inputs)))
        self.rho_moments = np.zeros_like(self.mu_moments)
        self._refresh()

    def step(self, gradient: np.ndarray, objective: Objective) -> None:
        rho_gradient = self.noise[: len(self.mu)]  # it overwrites the noise that it comes from
        if self.config.prior == "mixture":
            self._add_mixture_prior(gradient, rho_gradient, objective)
        else:
            self._add_gaussian_prior(gradient, rho_gradient, objective)
        self._step_means(gradient)
        rate = self.config.rho_learning_rate * self.config.decay(self.steps)
        adam_step(self.rho, rho_gradient, self.rho_moments, rate, self.steps)
        self._refresh()

    def _add_mixture_prior(
        self, gradient: np.ndarray, noise: np.ndarray, objective: Objective
    ) -> None:
        """The KL has no closed form, so it is taken at the drawn weights."""
        config, share = self.config, objective.variance / objective.rounds
        add_mixture_gradient(
            gradient, self.drawn, config.prior_pi, config.prior_sigma1, config.prior_sigma2, share
        )
        rho_gradient(noise, gradient, self.sigma, self.slope, 0.0, share)

    def _add_gaussian_prior(
        self, gradient: np.ndarray, noise: np.ndarray, objective: Objective
    ) -> None:
        share = objective.variance / objective.rounds
        for span, inputs in self.layers.spans:
            pull = share / self.config.prior_sigma(inputs, objective.variance) ** 2
            rho_gradient(
                noise[span], gradient[span], self.sigma[span], self.slope[span], pull, share
            )
            add_anchor_gradient(gradient[span], self.mu[span], self.anchor[span], pull)

    def _refresh(self) -> None:
        refresh_sigma(self.rho, self.sigma, self.slope, self.variance)

    def _tensors(self) -> dict[str, np.ndarray]:
        tensors = self.layers.tensors(self.mu, "_mu") | self.layers.tensors(self.rho, "_rho")
        if self.config.prior == "anchored":
            tensors |= self.layers.tensors(self.anchor, "_centre")
        return tensors

    def _anchors(self) -> list[np.ndarray]:
        return []

    def _moments(self) -> list[np.ndarray]:
        return [self.mu_moments, self.rho_moments]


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
