"""The posterior over candidates, from one model that values any pair of context and arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.kernels.hashing import first_copies
from banditlab.agents.models.model import Posterior


@dataclass(frozen=True)
class SharedPosterior(Posterior):
    """Its `x` is a list of candidates × features. A short one has its last value repeated.

    Like candidates rise and fall together, so it has no independent `gaussians`.
    """

    pairs: Posterior
    arms: int

    def mean(self, x: Any) -> np.ndarray:
        return self._by_arm(self.pairs.mean, x)

    def std(self, x: Any, rng: np.random.Generator) -> np.ndarray:
        return self._by_arm(lambda pairs: self.pairs.std(pairs, rng), x)

    def sample(self, x: Any, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self._by_arm(lambda pairs: self.pairs.sample(pairs, draws, rng), x)

    def draw(
        self, x: Any, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        return self._by_arm(lambda pairs: self.pairs.draw(pairs, decisions, draws, width, rng), x)

    def as_rewards(self, values: np.ndarray) -> np.ndarray:
        return self.pairs.as_rewards(values)

    def _by_arm(self, values_of: Callable[[np.ndarray], np.ndarray], x: Any) -> np.ndarray:
        counts, pairs = np.array([len(pairs) for pairs in x])[:, None], np.concatenate(x)
        positions = counts.cumsum()[:, None] - counts + np.arange(self.arms).clip(max=counts - 1)
        # Copies take one value, so that they tie whatever the rounding.
        return values_of(pairs)[..., 0].take(first_copies(pairs)[positions], axis=-1)
