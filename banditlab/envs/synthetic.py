"""Problems given by a formula."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from banditlab.envs.base import BanditEnv
from banditlab.limits import MOST_ARMS, MOST_FEATURES
from banditlab.options import Options


class _GaussianNoiseEnv(BanditEnv):
    options: Any

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return expected + self.options.noise * rng.standard_normal(len(expected))


class WheelOptions(Options):
    delta: float = Field(0.95, ge=0, lt=1)
    """The radius beyond which one arm pays 50. Nearer to 1, exploration is harder."""
    noise: NonNegativeFloat = 0.01
    """The standard deviation of rewards."""


class WheelEnv(_GaussianNoiseEnv):
    """The wheel of Riquelme et al. 2018: a safe arm, and rare large prizes to be found.

    Observation: a point drawn uniformly from the unit disc.
    Actions: 0 is safe; 1 to 4 belong to the quadrants, anticlockwise from the positive one.
    Rewards: mean 1.2 for arm 0 and 1 for the rest, but 50 for the quadrant's arm beyond `delta`.
    """

    options_type = WheelOptions

    def __init__(self, **options: Any) -> None:
        self.options = WheelOptions.parse(options)
        super().__init__(spaces.Box(-1, 1, (2,)), arms=5)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        radius, angle = math.sqrt(rng.random()), math.tau * rng.random()
        return np.array([radius * math.cos(angle), radius * math.sin(angle)], np.float32)

    def expected_rewards(self, context: np.ndarray) -> list[float]:
        x, y = context.tolist()
        means = [1.2, 1.0, 1.0, 1.0, 1.0]
        if math.hypot(x, y) > self.options.delta:
            means[(1 if x > 0 else 2) if y > 0 else (4 if x > 0 else 3)] = 50.0
        return means


class LinearOptions(Options):
    features: int = Field(20, ge=1, le=MOST_FEATURES)
    """The length of a context."""
    arms: int = Field(8, ge=2, le=MOST_ARMS)
    """How many arms there are."""
    noise: NonNegativeFloat = 0.5
    """The standard deviation of rewards."""
    problem: NonNegativeInt = 0
    """Seeds the arms' weights, which are the same in every run."""


class LinearEnv(_GaussianNoiseEnv):
    """Each arm's mean is linear in the context.

    Observation: independent features, uniform with mean 0 and variance 1.
    Actions: one for each row of `weights`, whose entries are Gaussian with variance 1 / features.
    Rewards: the arm's weights times the context, plus Gaussian noise.
    """

    options_type = LinearOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = LinearOptions.parse(options)
        rng = np.random.default_rng([chosen.problem, 1])  # apart from any reset seed's stream
        self.weights = rng.normal(0, chosen.features**-0.5, (chosen.arms, chosen.features))
        super().__init__(spaces.Box(-(3**0.5), 3**0.5, (chosen.features,)), chosen.arms)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-(3**0.5), 3**0.5, self.options.features).astype(np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return self.weights @ context
