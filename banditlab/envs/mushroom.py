"""The Mushroom bandit of Blundell et al. 2015, section 5.3."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from banditlab.data.datasets.mushroom import embedded_mushrooms, uci_mushrooms
from banditlab.data.datasets.uci import DownloadOptions
from banditlab.envs.rows import RowsEnv


class MushroomOptions(DownloadOptions):
    pass_reward: float = 0.0
    """Reward for passing."""
    edible_reward: float = 5.0
    """Reward for eating an edible mushroom."""
    poison_reward: float = -35.0
    """Reward for eating a poisonous one that does harm."""
    lucky_reward: float = 5.0
    """Reward for eating a poisonous one that does none."""
    poison_probability: float = Field(0.5, ge=0, le=1)
    """Chance that a poisonous one does harm."""
    source: Literal["embedded", "uci"] = "embedded"
    """Use the embedded table, or download it from uci into a cache."""


class MushroomEnv(RowsEnv):
    """Eat or pass each of the 8,124 UCI mushrooms, drawn with replacement.

    Observation: 117 one-hot features, named in `feature_names`.
    Actions: 0 passes, 1 eats.
    Rewards: 0 for passing; 5 for an edible one; 5 or -35 at even odds for a poisonous one.
    """

    options_type = MushroomOptions
    arm_names = ("pass", "eat")

    def __init__(self, **options: Any) -> None:
        self.options = chosen = MushroomOptions.parse(options)
        features, self.edible = (
            uci_mushrooms(chosen.timeout, chosen.retries)
            if chosen.source == "uci"
            else embedded_mushrooms()
        )
        self.feature_names = list(features.columns)
        harm = chosen.poison_probability
        poisonous_mean = harm * chosen.poison_reward + (1 - harm) * chosen.lucky_reward
        eating = np.where(self.edible, chosen.edible_reward, poisonous_mean)
        passing = np.full_like(eating, chosen.pass_reward)
        super().__init__(features.to_numpy(), np.column_stack([passing, eating]))

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        harmed = rng.random() < self.options.poison_probability
        if self.edible[self.row]:
            return expected
        eating = self.options.poison_reward if harmed else self.options.lucky_reward
        return np.array([self.options.pass_reward, eating])
