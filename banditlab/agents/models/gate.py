"""How far to trust the deep path, judged by predictions made before each reward was seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from banditlab.agents.models.likelihoods.likelihood import Likelihood

_SHARES = np.linspace(0, 1, 11)
_GRACE, _RECENCY = 25, 4  # round t counts as (t + grace) ** recency


@dataclass
class Gate:
    """A posterior over the deep path's share of the output, with recent rounds counting most."""

    losses: np.ndarray
    """Discounted sums, for each of the shares."""
    weight: float
    """The discounted count of the rounds in them."""
    rounds: int

    @classmethod
    def shut(cls) -> Self:
        return cls(np.zeros(len(_SHARES)), 0.0, 0)

    def add(
        self, wide: np.ndarray, deep: np.ndarray, targets: np.ndarray, likelihood: Likelihood
    ) -> None:
        """Score both paths' outputs for some rounds."""
        losses = likelihood.loss(wide + _SHARES[:, None] * (deep - wide), targets).sum(axis=1)
        self.rounds += len(targets)
        discount = (1 - len(targets) / (self.rounds + _GRACE)) ** _RECENCY
        self.losses = discount * self.losses + losses
        self.weight = discount * self.weight + len(targets)

    def share(self, likelihood: Likelihood) -> float:
        if not self.weight:
            return 0.0
        least = self.losses.min()
        noise = max(2 * least / self.weight, 1e-12) if likelihood.has_noise else 1.0
        odds = np.exp((least - self.losses) / noise)
        return float(odds @ _SHARES / odds.sum())
