"""Bayesian linear regression for each arm, in closed form: the full-covariance posterior."""

from dataclasses import dataclass

import numpy as np

from banditlab.agents.kernels import linear
from banditlab.agents.models.values import Chunks

_INTERCEPT_RIDGE = 0.01


@dataclass
class LinearState:
    weights: np.ndarray
    covariance: np.ndarray


class LinearModel:
    """Reads the first so many `features`, and keeps an intercept after their weights.

    The prior's variance is the noise's over `ridge`, so the covariance is in units of the noise.
    """

    def __init__(self, features: int, arms: int, ridge: float) -> None:
        self.penalty = np.append(np.full(features, ridge), _INTERCEPT_RIDGE)
        covariance = np.tile(np.diag(1 / self.penalty), (arms, 1, 1))
        self.state = LinearState(np.zeros((arms, features + 1)), covariance)

    def moments(self, features: np.ndarray) -> np.ndarray:
        """The posterior mean, and the deviation for unit noise: each rows × arms."""
        return linear.moments(self.state.weights, self.state.covariance, features)

    def strays(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × arms: departures from the mean, for unit noise."""
        design, by_arm = self._design(features), []
        for covariance in self.state.covariance:
            variances, axes = np.linalg.eigh(covariance)  # rounding could defeat Cholesky
            steps = rng.standard_normal((draws, len(axes))) * np.sqrt(variances.clip(0))
            by_arm.append(steps @ axes.T @ design.T)
        return np.stack(by_arm, axis=-1)

    def residuals(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return linear.residuals(self.state.weights, features, arms, rewards)

    def observe(self, features: np.ndarray, arm: int, reward: float) -> tuple[float, float]:
        """Learn one row. Return its residual beforehand, and that one's variance for unit noise."""
        return linear.observe(self.state.weights, self.state.covariance, features, arm, reward)

    def refit(self, chunks: Chunks, origin: float) -> None:
        """Solve afresh, with `origin` as each intercept's prior mean. Rounding drift goes too."""
        evidence = np.zeros_like(self.state.weights)
        precision = np.tile(np.diag(self.penalty), (len(evidence), 1, 1))
        for features, arms, rewards in chunks:
            design = self._design(features)
            for arm in np.unique(arms):
                rows = design[arms == arm]
                precision[arm] += rows.T @ rows
                evidence[arm] += rows.T @ (rewards[arms == arm] - origin)
        covariance = np.linalg.inv(precision)
        weights = (covariance @ evidence[..., None])[..., 0]
        weights[:, -1] += origin
        self.state = LinearState(weights, covariance)

    def _design(self, features: np.ndarray) -> np.ndarray:
        return np.column_stack([features[:, : len(self.penalty) - 1], np.ones(len(features))])
