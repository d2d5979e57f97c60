"""Exploration rules: from a value model and one row of features to an arm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from banditlab.agents.models.values import ValueModel

_PROBABILITY_TRIALS = 1000


def any_arm(arms: int, allowed: np.ndarray | None, rng: np.random.Generator) -> int:
    choices = range(arms) if allowed is None else np.flatnonzero(allowed)
    return int(choices[int(rng.random() * len(choices))])


def best_arm(scores: np.ndarray, allowed: np.ndarray | None, rng: np.random.Generator) -> int:
    """The allowed arm with the highest score. Ties break at random."""
    if allowed is not None:
        scores = np.where(allowed, scores, -np.inf)
    best = int(scores.argmax())  # a NaN, if there is one
    _require_number(scores[best])
    if best == len(scores) - 1 - scores[::-1].argmax():
        return best
    return any_arm(len(scores), scores == scores[best], rng)


def share_of_wins(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """How often `best_arm` would pick each arm, over the rows of `scores`."""
    scores = np.where(allowed, scores, -np.inf)
    best = scores.max(axis=1, keepdims=True)
    _require_number(best.sum())
    wins = scores == best
    return (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)


def _require_number(score: float) -> None:
    if not -np.inf < score < np.inf:
        raise FloatingPointError("the value model has diverged; try a lower learning_rate")


class Exploration(ABC):
    @abstractmethod
    def scores(
        self, model: "ValueModel", features: np.ndarray, rng: np.random.Generator, trials: int
    ) -> np.ndarray:
        """What each arm scores in `trials` separate decisions; one row if it never varies."""

    def choose(
        self,
        model: "ValueModel",
        features: np.ndarray,
        allowed: np.ndarray | None,
        rng: np.random.Generator,
    ) -> int:
        return best_arm(self.scores(model, features, rng, 1)[0], allowed, rng)

    def probabilities(
        self,
        model: "ValueModel",
        features: np.ndarray,
        allowed: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        return share_of_wins(self.scores(model, features, rng, _PROBABILITY_TRIALS), allowed)


@dataclass(frozen=True)
class Thompson(Exploration):
    """Draw from the posterior `draws` times, and act on the most hopeful draw or on their mean."""

    draws: int
    combine: Literal["best", "mean"]

    def scores(
        self, model: "ValueModel", features: np.ndarray, rng: np.random.Generator, trials: int
    ) -> np.ndarray:
        values = model.draw(features, trials * self.draws, rng).reshape(trials, self.draws, -1)
        return np.maximum.reduce(values, axis=1) if self.combine == "best" else values.mean(axis=1)


@dataclass(frozen=True)
class UpperBound(Exploration):
    """Play the arm whose mean plus `width` deviations is highest."""

    width: float

    def scores(
        self, model: "ValueModel", features: np.ndarray, rng: np.random.Generator, trials: int
    ) -> np.ndarray:
        return model.mean(features) + self.width * model.spread(features, rng)


@dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """Play any allowed arm with chance `epsilon`, and otherwise the one that looks best."""

    epsilon: float

    def scores(
        self, model: "ValueModel", features: np.ndarray, rng: np.random.Generator, trials: int
    ) -> np.ndarray:
        return model.mean(features)

    def choose(
        self,
        model: "ValueModel",
        features: np.ndarray,
        allowed: np.ndarray | None,
        rng: np.random.Generator,
    ) -> int:
        if rng.random() < self.epsilon:
            return any_arm(model.arms, allowed, rng)
        return super().choose(model, features, allowed, rng)

    def probabilities(
        self,
        model: "ValueModel",
        features: np.ndarray,
        allowed: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        greedy = super().probabilities(model, features, allowed, rng)
        return (1 - self.epsilon) * greedy + self.epsilon * allowed / allowed.sum()
