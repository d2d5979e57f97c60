"""Families of problems that no straight line solves."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, PositiveFloat

from banditlab.envs.family import Arms, FamilyEnv, FamilyOptions, Features, gaussian_space
from banditlab.limits import LARGEST


class PocketOptions(FamilyOptions):
    features: Features = 3
    arms: Arms = 4
    radius: PositiveFloat = 0.42
    """The radius of each pocket."""
    prize: float = Field(5.0, ge=-LARGEST, le=LARGEST)
    """An arm's mean reward inside its pocket."""


class PocketEnv(FamilyEnv):
    """A safe arm, and others that pay less except in one small ball each.

    Observation: a point drawn uniformly from the cube between -1 and 1.
    Actions: `safe_arm`, and others whose pockets lie round their rows of `centres`.
    Rewards: mean 0.3 for the safe arm; `prize` in an arm's pocket, else 0. The noise is 0.1.
    """

    options_type = PocketOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = PocketOptions.parse(options)
        super().__init__(spaces.Box(-1, 1, (chosen.features,)), chosen.arms, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        self.centres = rng.uniform(-0.5, 0.5, (self.options.arms, self.options.features))
        self.safe_arm = int(rng.integers(self.options.arms))

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, self.options.features).astype(np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        offsets = self.centres - context
        distances = np.sqrt(np.vecdot(offsets, offsets))
        means = np.where(distances < self.options.radius, self.options.prize, 0.0)
        means[self.safe_arm] = 0.3
        return means

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return expected + rng.normal(0, 0.1, len(expected))


class WavesOptions(FamilyOptions):
    features: Features = 8
    arms: Arms = 6


class WavesEnv(FamilyEnv):
    """Smooth and not linear: each arm's mean is a cosine along one direction.

    Observation: independent standard Gaussians.
    Actions: one for each row of `directions`, which is Gaussian with variance 4 / features.
    Rewards: the cosine of the arm's direction times the context. The noise is 0.5.
    """

    options_type = WavesOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = WavesOptions.parse(options)
        super().__init__(gaussian_space(chosen.features), chosen.arms, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        features = self.options.features
        self.directions = rng.normal(0, 2 / features**0.5, (self.options.arms, features))

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(self.options.features, np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return np.cos(self.directions @ context)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return expected + rng.normal(0, 0.5, len(expected))


class ClustersOptions(FamilyOptions):
    features: Features = 12
    arms: Arms = 30


class ClustersEnv(FamilyEnv):
    """Many classes, each made of three blobs.

    Observation: a random row of `centres`, which are standard Gaussian, plus noise of 0.6.
    Actions: the classes. Row i of `centres` belongs to class i modulo `arms`.
    Rewards: 1 for the class of the blob that was drawn and 0 otherwise.
    """

    options_type = ClustersOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = ClustersOptions.parse(options)
        super().__init__(gaussian_space(chosen.features), chosen.arms, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        self.centres = rng.normal(size=(3 * self.options.arms, self.options.features))

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self.blob = int(rng.random() * len(self.centres))
        noise = rng.normal(0, 0.6, self.options.features)
        return (self.centres[self.blob] + noise).astype(np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        means = np.zeros(self.options.arms)
        means[self.blob % self.options.arms] = 1
        return means
