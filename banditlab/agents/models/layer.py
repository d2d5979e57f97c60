"""A Bayesian last layer that learns its own prior from the data.

Its inputs come in blocks, each with a prior variance for each arm. MacKay's (1992) fixed point
raises the evidence for those, so a block that explains nothing fades out. Each arm's variances are
shrunk towards the other arms', so that what one arm finds makes the others less certain.

The Bernoulli likelihood is met by expectation propagation: each round stands in the regression as a
Gaussian site, which every refit works out again.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.features.wide import Block
from banditlab.agents.kernels import logistic
from banditlab.agents.memory import History, covering, put
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.regression import Regression
from banditlab.agents.state import GROWING


@dataclass(frozen=True)
class LayerConfig:
    blocks: list[Block]
    noise_pseudocount: float

    @cached_property
    def membership(self) -> np.ndarray:
        """Weights × blocks. The intercept is one more block."""
        sizes = [block.size for block in self.blocks] + [1]
        return np.eye(len(sizes)).repeat(sizes, axis=0)

    def first_guess(self, likelihood: Likelihood) -> np.ndarray:
        return np.array([block.share * likelihood.prior_variance for block in self.blocks] + [1.0])

    def build(self, arms: int) -> "Layer":
        regression = Regression.prior(arms, self.membership[:, -1])
        variances = np.ones((arms, len(self.blocks) + 1))
        return Layer(self, regression, variances, 0.0, np.ones(arms), np.zeros((0, 2)))


@dataclass(frozen=True)
class Layer:
    config: LayerConfig
    regression: Regression
    prior_variances: np.ndarray
    """Arms × blocks: of each block's sum."""
    intercept: float
    """The prior mean of each arm's."""
    noise: np.ndarray
    """Each arm's variance."""
    sites: np.ndarray = field(metadata=GROWING)
    """For each slot of the memory: precision, and precision × mean."""

    def update(
        self, inputs: np.ndarray, rounds: History, likelihood: Likelihood
    ) -> tuple[Self, np.ndarray]:
        """Also return the mean and variance of the rounds' outputs beforehand."""
        arms, targets = rounds.arms, likelihood.targets(rounds.rewards)
        weights = rounds.weights / self.noise[arms]
        offset = None if likelihood.has_noise else likelihood.offset
        regression, found = self.regression.updated(
            inputs, arms, targets, weights, offset, tuned.LEAST_LEVERAGE
        )
        sites = put(self.sites, rounds.slots, found[2:].T)
        prior = self.prior_variances, self.intercept
        return type(self)(self.config, regression, *prior, self.noise, sites), found[:2]

    def _restarted(self, history: History, likelihood: Likelihood) -> Self:
        """Forget the prior and the sites, which were for another likelihood or scale."""
        variances = np.tile(self.config.first_guess(likelihood), (len(self.noise), 1))
        noise = np.full(len(self.noise), 0.5 if likelihood.has_noise else 1.0)
        zeros = np.zeros(len(history))
        sites = _logistic_sites(zeros, zeros, history, likelihood)
        sites = put(self.sites[:0], history.slots, sites)
        return replace(self, prior_variances=variances, intercept=0.0, noise=noise, sites=sites)

    def refit(
        self,
        inputs: Callable[[np.ndarray], np.ndarray],
        history: History,
        likelihood: Likelihood,
        restarts: bool,
    ) -> Self:
        membership, by_arm = self.config.membership, history.by_arm()
        sample = history[:: 1 + len(history) // 500].contexts
        squares = np.append((inputs(sample).astype(float) ** 2).mean(axis=0), 1)
        block_squares = membership @ (squares @ membership).clip(1e-3)
        layer = replace(self, sites=covering(self.sites, history.slots).copy())
        if restarts:
            layer = layer._restarted(history, likelihood)
        # The prior soon settles. A noise variance, which it depends on, takes longer.
        is_settled = len(history) >= (1024 if likelihood.has_noise else 128)
        for _ in range(3 if restarts else 1 if is_settled else 2):
            variances = layer.prior_variances @ membership.T / block_squares
            fits = [
                layer._fit_arm(arm, rounds.mapped(inputs), rounds, variances[arm], likelihood)
                for arm, rounds in enumerate(by_arm)
            ]
            layer = replace(layer, regression=Regression.joined([fit[0] for fit in fits]))
            layer = layer._with_learned_prior(variances, likelihood)
            if likelihood.has_noise:
                layer = layer._with_learned_noise(*np.array([fit[1:] for fit in fits]).T)
        return layer

    def _fit_arm(
        self,
        arm: int,
        inputs: np.ndarray,
        rounds: History,
        variances: np.ndarray,
        likelihood: Likelihood,
    ) -> tuple[Regression, float, float]:
        """Its posterior, and its squared errors and their degrees of freedom. It renews the sites.

        Errors are weighted by leverage, since exploration is about novel contexts. An arm that is
        predictable where it is played would otherwise look predictable everywhere.
        """
        targets, weights = likelihood.targets(rounds.rewards), rounds.weights
        precisions, pulls = self.sites[rounds.slots].T
        if likelihood.has_noise:
            precisions = weights / self.noise[arm]
            pulls = precisions * targets
        fit = Regression.solved(inputs, precisions, pulls, variances, self.intercept)
        mean, variance = fit.moments(inputs)[..., 0]
        leverage = variance * precisions
        left = 1 - (leverage / weights.clip(1)).clip(max=0.999)  # without one copy of the row
        if len(rounds) and not likelihood.has_noise:
            prior = self.intercept * self.config.membership[:, -1], variances
            logits, cavities = mean + likelihood.offset, variance / left
            posterior = fit.weights[0], fit.covariances[0]
            logistic.ascend(*posterior, *prior, inputs, logits, cavities, targets, weights)
            mean = logits - likelihood.offset
            self.sites[rounds.slots] = _logistic_sites(mean, cavities, rounds, likelihood)
        return fit, leverage @ (targets - mean) ** 2, leverage @ left

    def _with_learned_prior(self, variances: np.ndarray, likelihood: Likelihood) -> Self:
        """A variance is its weights' summed squares, over how many of them the data determine."""
        left = np.array([covariance.diagonal() for covariance in self.regression.covariances])
        determined, weights = (1 - left / variances).clip(0), self.regression.weights.copy()
        weights[:, -1] -= self.intercept
        common = weights[:, -1].sum() / (determined[:, -1].sum() + 0.1)
        weights[:, -1] -= common * determined[:, -1]

        membership, guess = self.config.membership, self.config.first_guess(likelihood)
        squares = self.prior_variances * (weights**2 / variances @ membership)
        counts = determined @ membership
        pooled = _shrunk(squares.sum(axis=0), counts.sum(axis=0), guess, tuned.GUESS_COUNT)
        learned = _shrunk(squares, counts, pooled, tuned.POOLED_COUNT * (len(counts) - 1 or 1))
        learned[:, -1] = pooled[-1]
        return replace(self, prior_variances=learned, intercept=float(self.intercept + common))

    def _with_learned_noise(self, squares: np.ndarray, freedom: np.ndarray) -> Self:
        pooled = _shrunk(squares, freedom, 1, self.config.noise_pseudocount).mean()
        noise = _shrunk(squares, freedom, pooled, tuned.POOLED_NOISE_COUNT)
        return replace(self, noise=noise.clip(tuned.LEAST_ARM_NOISE * pooled))


def _logistic_sites(
    means: np.ndarray, cavities: np.ndarray, rounds: History, likelihood: Likelihood
) -> np.ndarray:
    targets = likelihood.targets(rounds.rewards)
    precisions, slopes = logistic.sites(
        means + likelihood.offset, cavities, targets, rounds.weights
    )
    return np.array([precisions, precisions * means + slopes]).T


def _shrunk(squares: Any, count: Any, guess: Any, pseudocount: float) -> Any:
    """A variance from `count` squares, and `pseudocount` more of size `guess`."""
    return (squares + pseudocount * guess) / (count + pseudocount)
