"""A Bayesian last layer that learns its own prior from the data.

Its inputs come in blocks, each with a prior variance for each arm. MacKay's (1992) fixed point
raises the evidence for those, so a block that explains nothing fades out. Each arm's variances are
drawn towards the other arms', so that what one arm finds makes the others curious.

A likelihood that is not Gaussian is met by expectation propagation (Minka 2001): each round
stands in the regression as a Gaussian site, which every refit works out again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from banditlab.agents.kernels import linear, logistic
from banditlab.agents.models.likelihoods.likelihood import Likelihood
from banditlab.agents.models.linear import Regression

# Imagined observations: of the first guess in a pooled variance, of that variance in an arm's own
# for each other arm, and of the pooled noise in an arm's own.
_GUESS_COUNT, _POOLED_COUNT, _POOLED_NOISE_COUNT = 0.5, 0.5, 3.0
_LEAST_NOISE = 0.02  # over the pooled noise


class Block(NamedTuple):
    size: int
    share: float
    """Its starting part of the prior variance, over the likelihood's `amplitude`."""


class Fitting(NamedTuple):
    """The rounds for a refit."""

    inputs: Callable[[np.ndarray], np.ndarray]
    targets: np.ndarray
    sites: np.ndarray
    """Rounds × 2: precision, and precision × mean."""
    by_arm: list[list[np.ndarray]]


@dataclass
class LayerState:
    regression: Regression
    amplitudes: np.ndarray
    """Arms × blocks: the prior variance of each block's sum. The intercept is the last block."""
    intercept: float
    """The prior mean of each arm's."""
    noise: np.ndarray


class EvidenceLayer:
    def __init__(self, blocks: list[Block], arms: int, prior_count: float) -> None:
        self.blocks, self.prior_count = [*blocks, Block(1, 0.0)], prior_count
        self.block_of = np.repeat(range(len(self.blocks)), [block.size for block in self.blocks])
        intercept_alone = (self.block_of == len(blocks)) * 1.0
        self.state = LayerState(
            Regression.prior(arms, intercept_alone),
            np.ones((arms, len(self.blocks))),
            0.0,
            np.ones(arms),
        )

    def observe(
        self, inputs: np.ndarray, arms: np.ndarray, targets: np.ndarray, likelihood: Likelihood
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Learn some rows. Return their means beforehand, and their sites."""
        regression = self.state.regression
        if not likelihood.has_noise:
            posterior = regression.weights, regression.covariance
            return linear.absorb_logistic(*posterior, inputs, arms, targets, likelihood.offset)
        mean, variance = regression.own_moments(inputs, arms)
        evidence = likelihood.evidence(mean, variance, targets, self.state.noise[arms])
        precisions, pulls = _site(mean, variance, *evidence)
        self.state.regression.absorb_many(inputs, arms, precisions, pulls)
        return mean, precisions, pulls

    def restart(self, rounds: Fitting, likelihood: Likelihood) -> None:
        """Forget the prior and the sites, which were for another likelihood or scale."""
        state = self.state
        state.amplitudes[:] = self._first_guess(likelihood)
        state.intercept, state.noise[:] = 0.0, 0.5 if likelihood.has_noise else 1
        slope, curvature = likelihood.evidence(0.0, 0.0, rounds.targets, 0.5)
        rounds.sites[:, 0], rounds.sites[:, 1] = curvature, slope

    def refit(
        self, rounds: Fitting, likelihood: Likelihood, sample: np.ndarray, sweeps: int
    ) -> None:
        """`sample` has the inputs of some rounds, to tell how large each block's are."""
        squares = np.append((sample.astype(float) ** 2).mean(axis=0), 1)
        energy = np.bincount(self.block_of, squares, len(self.blocks)).clip(1e-3)[self.block_of]
        for _ in range(sweeps):
            variances = self.state.amplitudes[:, self.block_of] / energy
            marginals = self._solve(rounds, variances, likelihood)
            self._learn_prior(variances, likelihood)
            self._learn_sites(rounds, marginals, likelihood)

    def _first_guess(self, likelihood: Likelihood) -> np.ndarray:
        return np.array([block.share * likelihood.amplitude for block in self.blocks[:-1]] + [1.0])

    def _solve(self, rounds: Fitting, variances: np.ndarray, likelihood: Likelihood) -> np.ndarray:
        """Return each round's mean, variance and arm."""
        regression, marginals = self.state.regression, np.empty((3, len(rounds.targets)))
        for arm, chunks in enumerate(rounds.by_arm):
            inputs = list(map(rounds.inputs, chunks))
            sites = [(own, *rounds.sites[rows].T) for own, rows in zip(inputs, chunks, strict=True)]
            regression.solve(
                arm, sum(map(len, chunks)), sites, variances[arm], self.state.intercept
            )
            for own, rows in zip(inputs, chunks, strict=True):
                marginals[:2, rows], marginals[2, rows] = regression.arm_moments(arm, own), arm
            if chunks and not likelihood.has_noise:
                rows, lower = np.concatenate(chunks), np.tril(regression.covariance[arm])
                logits = marginals[0, rows] + likelihood.offset
                leverage = (marginals[1, rows] * rounds.sites[rows, 0]).clip(max=0.999)
                logistic.ascend(
                    regression.weights[arm],
                    lower + np.tril(lower, -1).T,
                    np.append(np.zeros(len(lower) - 1), self.state.intercept),
                    variances[arm],
                    np.column_stack([np.concatenate(inputs), np.ones(len(rows))]),
                    logits,
                    marginals[1, rows] / (1 - leverage),
                    rounds.targets[rows],
                    np.ones(len(rows)),
                )
                marginals[0, rows] = logits - likelihood.offset
        return marginals

    def _learn_prior(self, variances: np.ndarray, likelihood: Likelihood) -> None:
        """A variance is its weights' summed squares, over how many of them the data determine."""
        state = self.state
        determined = (1 - np.einsum("aii->ai", state.regression.covariance) / variances).clip(0)
        weights = state.regression.weights.copy()
        weights[:, -1] -= state.intercept
        common = weights[:, -1].sum() / (determined[:, -1].sum() + 0.1)
        state.intercept += common
        weights[:, -1] -= common * determined[:, -1]
        standard_squares = weights**2 / variances

        members = np.eye(len(self.blocks))[self.block_of]
        squares, counts = state.amplitudes * (standard_squares @ members), determined @ members
        guess = self._first_guess(likelihood)
        pooled = _shrunk(squares.sum(axis=0), counts.sum(axis=0), guess, _GUESS_COUNT)
        state.amplitudes = _shrunk(squares, counts, pooled, _POOLED_COUNT * (len(counts) - 1 or 1))
        state.amplitudes[:, -1] = pooled[-1]

    def _learn_sites(self, rounds: Fitting, marginals: np.ndarray, likelihood: Likelihood) -> None:
        mean, variance, arms = marginals[0], marginals[1], marginals[2].astype(int)
        precision, pull = rounds.sites.T
        leverage = (variance * precision).clip(1e-12, 0.999)
        if not likelihood.has_noise:
            logits = mean + likelihood.offset
            cavities, ones = variance / (1 - leverage), np.ones(len(mean))
            curvature, slope = logistic.sites(logits, cavities, rounds.targets, ones)
            rounds.sites.T[:] = curvature, curvature * mean + slope
            return
        self._learn_noise(arms, (rounds.targets - mean) ** 2, leverage)
        # The cavity: what the other rounds say of this one's output.
        variance = variance / (1 - leverage)
        mean = mean + variance * (mean * precision - pull)
        evidence = likelihood.evidence(mean, variance, rounds.targets, self.state.noise[arms])
        rounds.sites.T[:] = _site(mean, variance, *evidence)

    def _learn_noise(
        self, arms: np.ndarray, squared_errors: np.ndarray, leverage: np.ndarray
    ) -> None:
        """Rounds with more leverage count for more, since exploration is about novel contexts.

        An arm that is predictable where it is played would otherwise look predictable everywhere.
        """
        count = len(self.state.noise)
        squares = np.bincount(arms, leverage * squared_errors, count)
        freedom = np.bincount(arms, leverage * (1 - leverage), count)
        pooled = _shrunk(squares, freedom, 1, self.prior_count).mean()
        self.state.noise = _shrunk(squares, freedom, pooled, _POOLED_NOISE_COUNT).clip(
            _LEAST_NOISE * pooled
        )


def _shrunk(squares: Any, count: Any, guess: Any, guess_count: float) -> Any:
    """A variance from `count` squares, and `guess_count` imagined ones of size `guess`."""
    return (squares + guess_count * guess) / (count + guess_count)


def _site(mean: Any, variance: Any, slope: Any, curvature: Any) -> tuple[Any, Any]:
    """The Gaussian that has the same effect on the output as evidence with these derivatives."""
    left = 1 - variance * curvature
    return curvature / left, (mean * curvature + slope) / left
