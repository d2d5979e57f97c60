"""Thompson sampling (Thompson 1933), from one posterior draw or several."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.vector_math import f32, fill_normal
from banditlab.agents.kernels.wins import chances_of_winning
from banditlab.agents.memory import chunks
from banditlab.agents.models.model import require_finite
from banditlab.agents.policies.choices import best_arms, chance_of_best, evenly
from banditlab.agents.policies.policy import ScoringPolicy
from banditlab.agents.policies.posterior import PosteriorAt

_SIMULATED_VALUES = 2**22  # held at a time
_SMALLEST_POOL = 32


@dataclass(frozen=True)
class Thompson(ScoringPolicy):
    """Draw from the posterior `draws` times, and act on the highest draw or on their mean."""

    draws: PositiveInt = 1
    combine: Literal["best", "mean"] = "best"
    width: NonNegativeFloat = 1.0
    is_steady = True

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray, luck: np.ndarray) -> np.ndarray:
        if not posterior.posterior.is_gaussian:
            return super().choose(posterior, allowed, luck)
        gaussians: Any = posterior.posterior.gaussians(posterior.x, self.width)
        return _winners(*gaussians, self.draws, self.combine == "best", allowed, luck)

    def scores(self, posterior: PosteriorAt) -> np.ndarray:
        return self._trials(posterior, posterior.x, 1)[0]

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        gaussians = posterior.posterior.gaussians(posterior.x, self.width)
        if gaussians is None:
            return self._simulated(posterior, allowed)
        means, deviations = gaussians
        require_finite(means.sum() + deviations.sum())
        allowed = np.array(allowed, order="C")
        if self.combine == "best":
            return chances_of_winning(means, deviations, allowed, self.draws)
        return chances_of_winning(means, deviations / math.sqrt(self.draws), allowed, 1)

    def rankings(
        self, posterior: PosteriorAt, k: int, allowed: np.ndarray, count: int
    ) -> np.ndarray:
        """They take their draws from one pool, since drawing is most of the work."""
        rng, size = posterior.rng, max(count // self.draws, _SMALLEST_POOL)
        pool = posterior.posterior.draw(posterior.x, size, 1, self.width, rng)[:, 0, 0]
        require_finite(pool.sum())
        drawn = (pool[rows] for rows in rng.integers(size, size=(self.draws, count)))
        scores = reduce(np.maximum if self.combine == "best" else np.add, drawn)
        scores += 1e-12 * (np.abs(pool).max() or 1) * rng.random(scores.shape)  # to break ties
        return np.where(allowed, -scores, np.inf).argsort(axis=1)[:, :k]

    def _trials(self, posterior: PosteriorAt, x: Any, trials: int) -> np.ndarray:
        """Trials × rows × arms: the scores in that many separate decisions."""
        values = posterior.posterior.draw(x, trials, self.draws, self.width, posterior.rng)
        return values.max(axis=1) if self.combine == "best" else values.mean(axis=1)

    def _simulated(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        """The share of trials won. One more is spread evenly, since a rare arm may win none."""
        wins, trials = evenly(allowed), 250 if isinstance(posterior.x, list) else 1000
        size = max(1, _SIMULATED_VALUES // (trials * self.draws * posterior.arms))
        for rows in chunks(len(allowed), size):
            scores = self._trials(posterior, posterior.x[rows], trials)
            wins[rows] += chance_of_best(scores, allowed[rows]).sum(axis=0)
        return wins / (trials + 1)


@kernel
def _winners(
    means: np.ndarray,
    deviations: np.ndarray,
    draws: int,
    takes_best: bool,
    allowed: np.ndarray,
    luck: np.ndarray,
) -> np.ndarray:
    rows, arms = means.shape
    scores, normals = np.empty((rows, arms)), np.empty(2 * (draws * arms // 2 + 1), f32)
    for row in range(rows):
        fill_normal(normals, int(luck[row, 2] * 2**53))
        for arm in range(arms):
            own = normals[arm * draws : (arm + 1) * draws]
            best, total = own[0], 0.0
            for normal in own:
                best, total = max(best, normal), total + normal
            scores[row, arm] = means[row, arm] + deviations[row, arm] * (
                best if takes_best else total / draws
            )
    return best_arms(scores, allowed, luck[:, 1].copy())
