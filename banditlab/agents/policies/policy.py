"""What an agent asks of a policy."""

from abc import ABC, abstractmethod

import numpy as np

from banditlab.agents.policies.choices import best_arm, chance_of_best, draw_arms
from banditlab.agents.policies.posterior import PosteriorAt


class Policy(ABC):
    """A frozen dataclass, whose fields are its options. It needs only `probabilities`.

    The other methods are for one row, and there `allowed` may be None for all the arms.
    """

    needs_uncertainty = True

    @abstractmethod
    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        """Rows × arms: the chance of playing each arm."""

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray | None) -> int:
        if allowed is None:
            allowed = np.ones(posterior.arms, bool)
        return int(draw_arms(self.probabilities(posterior, allowed[None]), posterior.rng)[0])

    def rank(self, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
        """Each place is chosen from the arms that are left."""
        left, ranking = allowed.copy(), []
        for _ in range(k):
            ranking.append(self.choose(posterior, left))
            left[ranking[-1]] = False
        return ranking


class ScoringPolicy(Policy):
    """It plays the arm with the highest score."""

    @abstractmethod
    def scores(self, posterior: PosteriorAt) -> np.ndarray:
        """Rows × arms. A policy whose scores are random has its own `probabilities` too."""

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        return chance_of_best(self.scores(posterior), allowed)

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray | None) -> int:
        return best_arm(self.scores(posterior)[0], allowed, posterior.rng)

    def rank(self, posterior: PosteriorAt, k: int, allowed: np.ndarray) -> list[int]:
        scores, left, ranking = self.scores(posterior)[0], allowed.copy(), []
        for _ in range(k):
            ranking.append(best_arm(scores, left, posterior.rng))
            left[ranking[-1]] = False
        return ranking
