"""What an agent asks of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from banditlab.agents.policies.choices import best_arms, chance_of_best, draw_arms
from banditlab.agents.policies.posterior import PosteriorAt

LUCK = 3
"""Each decision is given so many uniform numbers. The first is for the `Floor`."""


class Policy(ABC):
    """A frozen dataclass, whose fields are its options. It needs only `probabilities`."""

    needs_uncertainty = True
    is_steady = False
    """Whether a choice depends on nothing but the posterior and the row's `luck`."""

    @abstractmethod
    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        """Rows × arms: the chance of playing each arm."""

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray, luck: np.ndarray) -> np.ndarray:
        """An arm for each row."""
        return draw_arms(self.probabilities(posterior, allowed), luck[:, 1])

    def rank(self, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
        """For one row. Each place is chosen from the arms that are left."""
        return in_turn(lambda left, luck: self.choose(posterior, left, luck), posterior, k, allowed)

    def rankings(
        self, posterior: PosteriorAt, k: int, allowed: np.ndarray, count: int
    ) -> np.ndarray:
        """`count` × `k`: so many draws of `rank`, all at once."""
        left, places = np.tile(allowed, (count, 1)), []
        for luck in posterior.rng.random((k, count)):
            places.append(draw_arms(self.probabilities(posterior, left), luck))
            left[np.arange(count), places[-1]] = False
        return np.column_stack(places)


class ScoringPolicy(Policy):
    """It plays the arm with the highest score."""

    @abstractmethod
    def scores(self, posterior: PosteriorAt) -> np.ndarray:
        """Rows × arms. A policy whose scores are random has its own `probabilities` too."""

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        return chance_of_best(self.scores(posterior), allowed)

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray, luck: np.ndarray) -> np.ndarray:
        return best_arms(
            np.ascontiguousarray(self.scores(posterior), float), allowed, luck[:, 1].copy()
        )

    def rank(self, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
        scores = np.ascontiguousarray(self.scores(posterior), float)
        return in_turn(lambda left, luck: best_arms(scores, left, luck[0]), posterior, k, allowed)


def in_turn(choose: Callable, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
    left, ranking = allowed[None].copy(), []
    for luck in posterior.rng.random((k, 1, LUCK)):
        ranking.append(int(choose(left, luck)[0]))
        left[0, ranking[-1]] = False
    return ranking
