"""What an agent asks of an exploration rule."""

from abc import ABC, abstractmethod

import numpy as np

from banditlab.agents.exploration.choices import best_arm, chance_of_best, draw_arms
from banditlab.agents.exploration.posterior import ModelPosterior


class Rule(ABC):
    """`distribution` is all that a rule needs. The rest are for one row, and follow from it."""

    @abstractmethod
    def distribution(self, posterior: ModelPosterior, allowed: np.ndarray) -> np.ndarray:
        """Rows × arms: the chance of playing each arm."""

    def choose(
        self, posterior: ModelPosterior, allowed: np.ndarray | None, rng: np.random.Generator
    ) -> int:
        if allowed is None:
            allowed = np.ones(posterior.model.arms, bool)
        return int(draw_arms(self.distribution(posterior, allowed[None]), rng)[0])

    def rank(
        self, posterior: ModelPosterior, k: int, allowed: np.ndarray, rng: np.random.Generator
    ) -> list[int]:
        """Each place is chosen from the arms that are left."""
        left, ranking = allowed.copy(), []
        for _ in range(k):
            ranking.append(self.choose(posterior, left, rng))
            left[ranking[-1]] = False
        return ranking


class ScoringRule(Rule):
    """It plays the arm with the highest score."""

    @abstractmethod
    def scores(self, posterior: ModelPosterior) -> np.ndarray:
        """Rows × arms. A rule whose scores are random has its own `distribution` too."""

    def distribution(self, posterior: ModelPosterior, allowed: np.ndarray) -> np.ndarray:
        return chance_of_best(self.scores(posterior), allowed)

    def choose(
        self, posterior: ModelPosterior, allowed: np.ndarray | None, rng: np.random.Generator
    ) -> int:
        return best_arm(self.scores(posterior)[0], allowed, rng)

    def rank(
        self, posterior: ModelPosterior, k: int, allowed: np.ndarray, rng: np.random.Generator
    ) -> list[int]:
        scores, left, ranking = self.scores(posterior)[0], allowed.copy(), []
        for _ in range(k):
            ranking.append(best_arm(scores, left, rng))
            left[ranking[-1]] = False
        return ranking
