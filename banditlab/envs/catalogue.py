"""Recommending from a catalogue whose items arrive and retire."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from banditlab.arm_features import ArmFeatures
from banditlab.envs.family import Arms, FamilyEnv, FamilyOptions, Features, gaussian_space
from banditlab.limits import MOST_FEATURES

_TASTES = 3


class CatalogueOptions(FamilyOptions):
    form: Literal["linear", "nonlinear"] = "linear"
    """Whether the mean is linear in each side, or peaks where an item's style meets a taste."""
    features: int = Field(8, ge=0, le=MOST_FEATURES)
    """The length of a context, which may be 0."""
    item_features: Features = Field(8, description="The length of an item's features.")
    arms: Arms = Field(20, description="How many items are on offer in a round.")
    lifetime: NonNegativeInt = 200
    """The mean rounds that an item stays. With 1 all are new in each round; with 0 all last."""
    noise: NonNegativeFloat = 0.2
    """The standard deviation of rewards."""


class CatalogueEnv(FamilyEnv):
    """Items with features arrive and retire, and each round's visitor is shown one.

    Observation: the visitor's features, and a row for each item on offer; all standard Gaussians.
    Actions: the number of an item's row.
    Rewards: a mean that depends on both, plus Gaussian noise.
    """

    options_type = CatalogueOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = CatalogueOptions.parse(options)
        sides = gaussian_space(chosen.features), gaussian_space(chosen.item_features)
        super().__init__(ArmFeatures(*sides, chosen.arms), chosen.arms, chosen.problem)
        self._items: np.ndarray | None = None

    def draw_problem(self, rng: np.random.Generator) -> None:
        visitor, item = self.options.features, self.options.item_features
        self._weights = rng.normal(0, ((visitor + 1) * item) ** -0.5, (visitor + 1, item))
        self._to_taste = rng.normal(0, max(visitor, 1) ** -0.5, (visitor, _TASTES))
        self._to_style = rng.normal(0, item**-0.5, (item, _TASTES))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._items = None
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        chosen = self.options
        if self._items is None:
            self._items = rng.standard_normal((chosen.arms, chosen.item_features), np.float32)
        elif chosen.lifetime:
            retired = rng.random(chosen.arms) < 1 / chosen.lifetime
            self._items[retired] = rng.standard_normal((retired.sum(), chosen.item_features))
        visitor = rng.standard_normal(chosen.features, np.float32)
        return {"context": visitor, "arms": self._items.copy()}

    def expected_rewards(self, context: dict[str, np.ndarray]) -> np.ndarray:
        visitor, items = context["context"], context["arms"]
        if self.options.form == "linear":
            return items @ (np.append(visitor, 1) @ self._weights)
        gaps = items @ self._to_style - visitor @ self._to_taste
        return 2 * np.exp(-np.vecdot(gaps, gaps) / 4)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(expected, self.options.noise)
