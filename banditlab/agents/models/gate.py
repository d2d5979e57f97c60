"""How far to trust the deep path, judged by predictions made before each reward was seen."""

from dataclasses import dataclass, field

import numpy as np

from banditlab.agents.memory import History
from banditlab.agents.models.likelihoods import Likelihood

_SHARES = np.linspace(0, 1, 11)
_GRACE, _RECENCY = 25, 4  # round t counts as (t + grace) ** recency


@dataclass(frozen=True)
class Gate:
    """A posterior over the deep path's share of the output, with recent rounds counting most."""

    losses: np.ndarray = field(default_factory=lambda: np.zeros(len(_SHARES)))
    """Discounted sums, for each of the shares."""
    weight: float = 0.0
    """The discounted count of the rounds in them."""
    rounds: int = 0

    def added(
        self, wide: np.ndarray, deep: np.ndarray, new: History, likelihood: Likelihood
    ) -> "Gate":
        """Score both paths' outputs for some rounds."""
        targets, weights, rounds = (
            likelihood.targets(new.rewards),
            new.weights,
            self.rounds + len(new),
        )
        losses = likelihood.loss(wide + _SHARES[:, None] * (deep - wide), targets) @ weights
        discount = (1 - len(new) / (rounds + _GRACE)) ** _RECENCY
        weight = discount * self.weight + float(weights.sum())
        return Gate(discount * self.losses + losses, weight, rounds)

    def share(self, likelihood: Likelihood) -> float:
        if not self.weight:
            return 0.0
        least = self.losses.min()
        noise = max(2 * least / self.weight, 1e-12) if likelihood.has_noise else 1.0
        odds = np.exp((least - self.losses) / noise)
        return float(odds @ _SHARES / odds.sum())
