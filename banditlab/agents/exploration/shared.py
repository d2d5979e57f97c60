"""The posterior over candidates, from one model that values any pair of context and arm."""

from collections.abc import Callable, Sequence

import numpy as np

from banditlab.agents.models.values import ValueModel


class SharedValues:
    """Its rows are each candidates × features. Where one is short, its last value is repeated."""

    def __init__(self, model: ValueModel, arms: int) -> None:
        self.model, self.arms = model, arms

    def mean(self, features: Sequence[np.ndarray]) -> np.ndarray:
        return self._by_arm(self.model.mean, features)

    def std(self, features: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        return self._by_arm(lambda pairs: self.model.std(pairs, rng), features)

    def sample(
        self, features: Sequence[np.ndarray], draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self._by_arm(lambda pairs: self.model.sample(pairs, draws, rng), features)

    def draw(
        self, features: Sequence[np.ndarray], decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Each draw of the weights scores all the candidates."""
        together = self.model.draw_together
        return self._by_arm(lambda pairs: together(pairs, decisions, draws, rng), features)

    def gaussians(self, features: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """Like candidates rise and fall together, so they are not independent."""

    def _by_arm(
        self, values_of: Callable[[np.ndarray], np.ndarray], features: Sequence[np.ndarray]
    ) -> np.ndarray:
        counts = np.array([len(pairs) for pairs in features])[:, None]
        positions = counts.cumsum()[:, None] - counts + np.arange(self.arms).clip(max=counts - 1)
        return values_of(np.concatenate(features))[..., 0].take(positions, axis=-1)
