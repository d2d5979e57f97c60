"""A linear regression with a full-covariance Gaussian posterior for each arm."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.linalg import blas, lapack

from banditlab.agents.kernels import linear
from banditlab.agents.memory import chunks
from banditlab.agents.models.model import require_finite
from banditlab.errors import UsageError


@dataclass(frozen=True)
class Regression:
    """It reads as many inputs as it has weights for. The intercept is last."""

    weights: np.ndarray
    covariances: list[np.ndarray]
    addresses: np.ndarray = field(init=False)
    """Those of the covariances, for the kernels."""

    def __post_init__(self) -> None:
        addresses = np.array(list(map(linear.address, self.covariances)), np.int64)
        object.__setattr__(self, "addresses", addresses)

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression, (self.weights, self.covariances)  # a copy has other addresses

    @classmethod
    def prior(cls, arms: int, variances: np.ndarray) -> Self:
        return cls(np.zeros((arms, len(variances))), [np.diag(variances)] * arms)

    @classmethod
    def joined(cls, arms: list[Self]) -> Self:
        return cls(np.vstack([arm.weights for arm in arms]), [arm.covariances[0] for arm in arms])

    @classmethod
    def solved(
        cls,
        inputs: np.ndarray,
        precisions: np.ndarray,
        pulls: np.ndarray,
        variances: np.ndarray,
        intercept: float,
    ) -> Self:
        """One arm's posterior. The prior has `variances`, and mean 0 but for the `intercept`.

        Each row's evidence is a Gaussian site: a precision, and a pull, which is precision × mean.
        """
        width, roots = len(variances), np.sqrt(precisions)[:, None]
        pulls = pulls - precisions * intercept
        if len(inputs) < width / 2:
            design = _design(inputs, width)
            pull, covariance = pulls @ design, _inverse_by_rows(design * roots, variances)
        else:
            pull, gram = np.zeros(width), np.diag(1 / variances)
            for rows in chunks(len(inputs)):
                design = _design(inputs[rows], width)
                pull += pulls[rows] @ design
                design *= roots[rows]
                gram += design.T @ design
            upper = lapack.dpotri(_cholesky(gram), overwrite_c=True)[0]
            covariance = np.add(upper, upper.T, order="C")
            np.fill_diagonal(covariance, upper.diagonal())
        weights = covariance @ pull
        weights[-1] += intercept
        require_finite(weights.sum())
        return cls(weights[None], [covariance])

    def moments(self, inputs: np.ndarray) -> np.ndarray:
        """The mean and the variance: 2 × rows × arms."""
        is_for_blas = len(self.weights) == 1 and len(inputs) > 1
        if not (is_for_blas and 3 * np.count_nonzero(inputs[:20]) >= inputs[:20].size):
            return linear.moments(self.weights, self.addresses, inputs)
        found, covariance = np.empty((2, len(inputs))), self.covariances[0]
        for rows in chunks(len(inputs)):
            design = _design(inputs[rows], len(covariance))
            found[:, rows] = (
                design @ self.weights[0],
                np.vecdot(design @ covariance, design).clip(0),
            )
        return found[..., None]

    def means(self, inputs: np.ndarray, arms: np.ndarray | None = None) -> np.ndarray:
        """Rows × arms; or rows × 1, given each row's own arm."""
        return linear.means(self.weights, inputs, arms)

    def departures(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × arms, from the mean. The rows of a draw share their weights."""
        return self.drawn(inputs, draws, rng)[1]

    def drawn(
        self, inputs: np.ndarray, draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """`moments` and `departures`."""
        design = _design(inputs, self.weights.shape[1])
        mean = design @ self.weights.T
        variance, departures = np.empty(mean.shape), np.empty((draws, *mean.shape))
        for arm, covariance in enumerate(self.covariances):
            root = _root_for(covariance, design, mean[:, arm])
            variance[:, arm] = np.vecdot(root, root)
            departures[..., arm] = rng.standard_normal((draws, root.shape[1])) @ root.T
        return np.array([mean, variance]), departures

    def updated(
        self,
        inputs: np.ndarray,
        arms: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        offset: float | None = None,
        least_leverage: float = 0.0,
    ) -> tuple["Regression", np.ndarray]:
        """Learn some rows, by a logistic likelihood with `offset`, or else one with unit noise.

        It also returns 4 × rows: the mean and variance beforehand, and the site.
        """
        means, covariances = self.weights.copy(), self.covariances.copy()
        found = np.empty((4, len(arms)))
        for arm in set(arms.tolist()):
            rows = inputs, arms, arm, targets, weights
            covariances[arm] = linear.absorb(
                means, covariances[arm], *rows, offset, least_leverage, found
            )
        return Regression(means, covariances), found


def require_room(features: int, arms: int) -> None:
    """A regression costs arms × features² in memory, and in time each round."""
    if arms * features**2 > (most := 2**25):
        raise UsageError(
            f"a regression on {features:,} features for {arms:,} arms is too large (arms × "
            f"features² may be {most:,}); use fewer features, or bbb-thompson"
        )


def _design(inputs: np.ndarray, width: int) -> np.ndarray:
    design = np.empty((len(inputs), width))
    design[:, :-1], design[:, -1] = inputs[:, : width - 1], 1
    return design


def _root_for(covariance: np.ndarray, design: np.ndarray, means: np.ndarray) -> np.ndarray:
    """A matrix whose product with its transpose is the covariance of the rows' outputs.

    It factors that covariance or the weights', whichever is smaller, so time is linear in the rows.
    """
    if 2 * len(design) > len(covariance):
        return design @ _pivoted_root(covariance)
    order = np.lexsort((design.sum(axis=1), means))  # so that the rows' own order changes nothing
    rows = design[order]
    half = rows @ blas.dtrmm(1.0, covariance.T, rows.T)  # one triangle is half the work
    joint = half + half.T - (rows * covariance.diagonal()) @ rows.T
    return _pivoted_root(joint)[order.argsort()]


def _pivoted_root(matrix: np.ndarray) -> np.ndarray:
    """With pivoting, Cholesky's method copes with repeated rows and with rounding."""
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T)
    root = np.zeros(factor.shape)
    root[pivots - 1, :rank] = np.triu(factor[:rank]).T
    return root


def _cholesky(gram: np.ndarray) -> np.ndarray:
    """The upper factor, which overwrites `gram`."""
    factor, failure = lapack.dpotrf(gram.T, overwrite_a=True)
    require_finite(np.nan if failure else factor[-1, -1])
    return factor


def _inverse_by_rows(design: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Woodbury's identity, whose cost grows with the rows and not with the weights cubed."""
    gains = design * variances
    if len(design):
        factor = _cholesky(gains @ design.T + np.eye(len(design)))
        gains = blas.dtrsm(1.0, factor, gains, trans_a=True)
    covariance = -gains.T @ gains
    np.einsum("ii->i", covariance)[:] += variances
    return covariance
