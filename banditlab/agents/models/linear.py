"""A linear layer with a full-covariance Gaussian posterior for each arm, in closed form."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

from banditlab.agents.kernels import linear
from banditlab.agents.models.values import require_number

_FEWEST_TOGETHER, _NARROWEST_TOGETHER = 8, 80  # rows and weights; below these a loop is quicker

Sites = Iterable[tuple[np.ndarray, ...]]
"""In chunks: inputs, and each row's Gaussian evidence as precision and precision × mean."""


class Drawn(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    strays: np.ndarray
    """Draws × rows × arms: departures from the mean."""


@dataclass
class Regression:
    """It reads as many inputs as it has weights for. The intercept is last."""

    weights: np.ndarray
    covariance: np.ndarray
    """For each arm, its lower triangle."""

    @classmethod
    def prior(cls, arms: int, variances: np.ndarray) -> Self:
        covariance = np.zeros((arms, len(variances), len(variances)))
        np.einsum("aii->ai", covariance)[:] = variances
        return cls(np.zeros(covariance.shape[:2]), covariance)

    def moments(self, inputs: np.ndarray) -> np.ndarray:
        """The mean and the variance: 2 × rows × arms."""
        if len(self.weights) == 1 and len(inputs) > 1:  # candidates, which BLAS takes together
            return self.arm_moments(0, inputs)[..., None]
        return linear.moments(self.weights, self.covariance, inputs, None)

    def own_moments(self, inputs: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """The same for each row's own arm: 2 × rows."""
        return linear.moments(self.weights, self.covariance, inputs, arms)[..., 0]

    def arm_moments(self, arm: int, inputs: np.ndarray) -> np.ndarray:
        """The same for rows that share their arm, by the way that is quicker for them."""
        if 3 * np.count_nonzero(inputs[:20]) < inputs[:20].size:
            return self.own_moments(inputs, np.full(len(inputs), arm))
        design = self._design(inputs)
        half = blas.dtrmm(1.0, self.covariance[arm].T, design.T, trans_a=True).T
        variances = np.vecdot(2 * half - design * self.covariance[arm].diagonal(), design)
        return np.array([design @ self.weights[arm], variances.clip(0)])

    def means(self, inputs: np.ndarray, arms: np.ndarray | None = None) -> np.ndarray:
        """Rows × arms; or rows × 1, given each row's own arm."""
        return linear.means(self.weights, inputs, arms)

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> Drawn:
        """The rows of a draw share their weights."""
        design = self._design(inputs)
        mean = design @ self.weights.T
        variance, strays = np.empty(mean.shape), np.empty((draws, *mean.shape))
        for arm, covariance in enumerate(self.covariance):
            root = _root_for(covariance, design, mean[:, arm])
            variance[:, arm] = np.vecdot(root, root)
            strays[..., arm] = rng.standard_normal((draws, root.shape[1])) @ root.T
        return Drawn(mean, variance, strays)

    def absorb(
        self, inputs: np.ndarray, arms: np.ndarray, precisions: np.ndarray, pulls: np.ndarray
    ) -> tuple[float, float]:
        """Learn rows from their sites, or unlearn them from their sites negated.

        It returns the last row's mean and variance beforehand.
        """
        return linear.absorb(self.weights, self.covariance, inputs, arms, precisions, pulls)

    def absorb_many(
        self, inputs: np.ndarray, arms: np.ndarray, precisions: np.ndarray, pulls: np.ndarray
    ) -> None:
        """Learn rows. An arm that has several takes them in one step, which is much quicker."""
        if len(arms) >= _FEWEST_TOGETHER and self.weights.shape[1] >= _NARROWEST_TOGETHER:
            has_several = np.bincount(arms) >= _FEWEST_TOGETHER
            for arm in np.flatnonzero(has_several).tolist():
                own = arms == arm
                self._absorb_together(arm, inputs[own], precisions[own], pulls[own])
            rest = ~has_several[arms]
            inputs, arms, precisions, pulls = (x[rest] for x in (inputs, arms, precisions, pulls))
        self.absorb(inputs, arms, precisions, pulls)

    def _absorb_together(
        self, arm: int, inputs: np.ndarray, precisions: np.ndarray, pulls: np.ndarray
    ) -> None:
        """Woodbury's identity, on rows that are scaled to unit noise."""
        covariance, weights, roots = self.covariance[arm].T, self.weights[arm], np.sqrt(precisions)
        design = self._design(inputs) * roots[:, None]
        gains = blas.dsymm(1.0, covariance, design.T)
        factor = _cholesky(design @ gains + np.eye(len(design)))
        taken = blas.dtrsm(1.0, factor, gains, side=True, overwrite_b=True)
        weights += taken @ blas.dtrsv(factor, pulls / roots - design @ weights, trans=True)
        blas.dsyrk(-1.0, taken, 1.0, covariance, overwrite_c=True)

    def solve(
        self, arm: int, rows: int, sites: Sites, variances: np.ndarray, intercept: float
    ) -> None:
        """Work out an arm's posterior afresh. The prior has `variances`, and mean `intercept`."""
        width, pull = len(variances), np.zeros(len(variances))
        is_short = rows < width / 2
        whitened, gram = [np.zeros((0, width))], np.diag([] if is_short else 1 / variances).T
        for inputs, precisions, pulls in sites:
            design = self._design(inputs)
            pull += (pulls - precisions * intercept) @ design
            design *= np.sqrt(precisions)[:, None]
            if is_short:
                whitened.append(design * np.sqrt(variances))
            else:
                gram = blas.dsyrk(1.0, design.T, 1.0, gram, overwrite_c=True)
        covariance = self.covariance[arm]
        if is_short:
            _invert_by_rows(np.concatenate(whitened), variances, covariance)
        else:
            covariance[:] = _inverse(gram).T
        self.weights[arm] = blas.dsymv(1.0, covariance.T, pull)
        self.weights[arm, -1] += intercept

    def _design(self, inputs: np.ndarray) -> np.ndarray:
        design = np.empty((len(inputs), self.weights.shape[1]))
        design[:, :-1], design[:, -1] = inputs[:, : design.shape[1] - 1], 1
        return design


def _root_for(covariance: np.ndarray, design: np.ndarray, means: np.ndarray) -> np.ndarray:
    """A matrix whose product with its transpose is the covariance of the rows' outputs.

    It factors that covariance or the weights', whichever is smaller, so time is linear in the rows.
    """
    if 2 * len(design) > len(covariance):
        return design @ _pivoted_root(covariance)
    order = np.lexsort((design.sum(axis=1), means))  # so that the rows' own order changes nothing
    rows = design[order]
    joint = rows @ blas.dsymm(1.0, covariance.T, rows.T)
    return _pivoted_root(joint)[order.argsort()]


def _pivoted_root(lower: np.ndarray) -> np.ndarray:
    """With pivoting, Cholesky's method takes repeated rows and rounding in its stride."""
    factor, pivots, rank, _ = lapack.dpstrf(lower.T)
    root = np.zeros(factor.shape)
    root[pivots - 1, :rank] = np.triu(factor[:rank]).T
    return root


def _inverse(gram: np.ndarray) -> np.ndarray:
    """Both have only an upper triangle, in Fortran's order."""
    return lapack.dpotri(_cholesky(gram), overwrite_c=True)[0]


def _cholesky(gram: np.ndarray) -> np.ndarray:
    factor, failure = lapack.dpotrf(gram, overwrite_a=True)
    require_number(np.nan if failure else factor[-1, -1])
    return factor


def _invert_by_rows(whitened: np.ndarray, variances: np.ndarray, out: np.ndarray) -> None:
    """Woodbury's identity, whose cost grows with the rows and not with the weights cubed."""
    if len(whitened):
        factor = _cholesky(whitened @ whitened.T + np.eye(len(whitened)))
        taken = blas.dtrsm(1.0, factor, whitened * np.sqrt(variances), trans_a=True)
        blas.dsyrk(-1.0, taken, 0.0, out.T, trans=True, overwrite_c=True)
    else:
        out[:] = 0
    np.einsum("ii->i", out)[:] += variances
