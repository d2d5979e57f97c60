"""Thompson sampling (Thompson 1933), from one posterior draw or several."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from banditlab.agents.exploration.choices import chance_of_best, evenly
from banditlab.agents.exploration.posterior import ModelPosterior
from banditlab.agents.exploration.rule import ScoringRule
from banditlab.agents.exploration.shared import SharedValues
from banditlab.agents.kernels.wins import best_draws, chances_of_winning
from banditlab.agents.models.values import require_number

_TRIALS, _SHARED_TRIALS = 1000, 250  # with shared weights, each one scores every candidate
_SIMULATED_VALUES = 2**22  # held at a time


@dataclass(frozen=True)
class Thompson(ScoringRule):
    """Draw from the posterior `draws` times, and act on the most hopeful draw or on their mean."""

    draws: int
    combine: Literal["best", "mean"]

    def scores(self, posterior: ModelPosterior) -> np.ndarray:
        return self._trials(posterior, posterior.features, 1)[0]

    def distribution(self, posterior: ModelPosterior, allowed: np.ndarray) -> np.ndarray:
        gaussians = posterior.model.gaussians(posterior.features, posterior.rng)
        if gaussians is None:
            return self._simulated(posterior, allowed)
        means, deviations = gaussians
        require_number(means.sum() + deviations.sum())
        allowed = np.array(allowed, order="C")
        if self.combine == "best":
            return chances_of_winning(means, deviations, allowed, self.draws)
        return chances_of_winning(means, deviations / math.sqrt(self.draws), allowed, 1)

    def _trials(self, posterior: ModelPosterior, features: Any, trials: int) -> np.ndarray:
        """Trials × rows × arms: the scores in that many separate decisions."""
        values = posterior.model.draw(features, trials, self.draws, posterior.rng)
        return best_draws(values) if self.combine == "best" else values.mean(axis=1)

    def _simulated(self, posterior: ModelPosterior, allowed: np.ndarray) -> np.ndarray:
        """The share of trials won. One more is spread evenly, since a rare arm may win none."""
        wins = evenly(allowed)
        trials = _SHARED_TRIALS if isinstance(posterior.model, SharedValues) else _TRIALS
        rows = max(1, _SIMULATED_VALUES // (trials * self.draws * allowed.shape[1]))
        for start in range(0, len(allowed), rows):
            chunk = slice(start, start + rows)
            scores = self._trials(posterior, posterior.features[chunk], trials)
            wins[chunk] += chance_of_best(scores, allowed[chunk]).sum(axis=0)
        return wins / (trials + 1)
