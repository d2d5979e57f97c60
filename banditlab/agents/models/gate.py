"""How far to trust each of several predictors, judged before each reward was seen."""

import itertools
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.memory import History
from banditlab.agents.models.likelihoods import Likelihood


@cache
def simplex(predictors: int) -> np.ndarray:
    """A grid of ways to share 1 among them, in rows. The first gives it all to the first."""
    steps = 10 if predictors == 2 else 5
    rest = (
        x for x in itertools.product(range(steps + 1), repeat=predictors - 1) if sum(x) <= steps
    )
    return np.array([(steps - sum(x), *x) for x in rest]) / steps


@dataclass(frozen=True)
class Gate:
    """A posterior over the predictors' shares of the output, with recent rounds counting most."""

    config: int
    """The number of predictors."""
    losses: np.ndarray
    """Discounted sums, for each row of the `simplex`."""
    weight: float = 0.0
    """The discounted count of the rounds in them."""
    rounds: int = 0

    @classmethod
    def shut(cls, predictors: int) -> Self:
        return cls(predictors, np.zeros(len(simplex(predictors))))

    def added(self, outputs: np.ndarray, new: History, likelihood: Likelihood) -> "Gate":
        """Score predictors × rounds of outputs. A round counts as a power of its number."""
        if self.config == 1:
            return self
        weights, rounds = new.weights, self.rounds + len(new)
        losses = likelihood.loss(simplex(self.config) @ outputs, likelihood.targets(new.rewards))
        discount = (1 - len(new) / (rounds + tuned.GATE_HEAD_START)) ** tuned.GATE_RECENCY
        weight = discount * self.weight + float(weights.sum())
        return Gate(self.config, discount * self.losses + losses @ weights, weight, rounds)

    def faded(self, factor: float) -> Self:
        return replace(self, losses=factor * self.losses, weight=factor * self.weight)

    def for_history(self, rounds: int) -> Self:
        """If most rounds have been forgotten, so is most of what they said."""
        return (
            replace(self.faded(rounds / self.rounds), rounds=rounds)
            if rounds < self.rounds
            else self
        )

    def shares(self, has_noise: bool, left_out: list[bool]) -> np.ndarray:
        grid, losses = simplex(self.config), self.losses
        if not self.weight:
            return grid[0]
        if any(left_out):
            losses = np.where(grid @ left_out, np.inf, losses)
        least = losses.min()
        noise = max(2 * least / self.weight, 1e-12) if has_noise else 1.0
        odds = np.exp((least - losses) / noise)
        return odds @ grid / odds.sum()

    def helps(self, predictor: int, beside: list[bool]) -> bool:
        """Whether a good share of it is not clearly worse than none, beside those predictors."""
        grid = simplex(self.config)
        own = grid[:, predictor]
        losses = np.where(grid @ beside + own > 0.99, self.losses, np.inf)
        return bool(losses[own > 0.3].min() < losses[own == 0].min() + 1)
