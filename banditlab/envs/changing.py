"""Families of problems in which the world changes, and two in which nothing that matters does."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from scipy.special import expit

from banditlab.envs.family import Arms, FamilyEnv, FamilyOptions, Features, gaussian_space
from banditlab.options import with_defaults


class SteadyOptions(FamilyOptions):
    features: Features = 8
    arms: Arms = 5


class _ChangingEnv(FamilyEnv):
    """Time starts again when `reset` is given a seed."""

    options_type: Any

    def __init__(self, **options: Any) -> None:
        self.options = chosen = self.options_type.parse(options)
        self.round = -1
        super().__init__(gaussian_space(chosen.features), chosen.arms, chosen.problem)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.round = self.round if seed is None else -1
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self.round += 1
        return rng.standard_normal(self.options.features, np.float32)


class SteadyEnv(_ChangingEnv):
    """Click rates near 20% that never change: the control for the problems that do.

    Observation: independent standard Gaussians, of which the first four matter.
    Actions: each has its own `weights` on those.
    Rewards: 1 or 0, with log-odds that are linear in them.
    """

    options_type: Any = SteadyOptions
    logit, strength = -1.5, 1.0

    def draw_problem(self, rng: np.random.Generator) -> None:
        self.weights = rng.normal(size=(self.options.arms, min(self.options.features, 4))) / 2

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return expit(self.logit + self.strength * self.weights @ context[:4])

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(len(expected)) < expected).astype(float)


class AbruptOptions(SteadyOptions):
    at: NonNegativeInt = 4000
    """The rounds before the change."""


class ShuffleEnv(SteadyEnv):
    """`steady`, until every arm takes over the next one's audience."""

    options_type = AbruptOptions

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        means = super().expected_rewards(context)
        return np.roll(means, 1) if self.round >= self.options.at else means


class NewUnitEnv(SteadyEnv):
    """Like `steady`, until the first feature x starts to arrive as 500 + 100 x."""

    options_type, strength = AbruptOptions, 1.5

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.observation_space = spaces.Box(-2500, 2500, (self.options.features,))

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self._in_old_unit = super().sample_context(rng)
        context = self._in_old_unit.copy()
        if self.round >= self.options.at:
            context[0] = 500 + 100 * context[0]
        return context

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return super().expected_rewards(self._in_old_unit)


@with_defaults(features=6, arms=4, at=3000)
class OutageOptions(AbruptOptions):
    length: PositiveInt = 3000
    """The rounds that the outage lasts."""


class OutageEnv(SteadyEnv):
    """The best arm pays nothing for a while, and then works again. Only a retry shows that."""

    options_type, logit, strength = OutageOptions, -1.0, 0.6

    def draw_problem(self, rng: np.random.Generator) -> None:
        super().draw_problem(rng)
        self.best = rng.integers(self.options.arms)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        means = super().expected_rewards(context)
        is_out = 0 <= self.round - self.options.at < self.options.length
        means[self.best] = 0 if is_out else expit(0.5 + 0.5 * context[0])
        return means


class SeasonsOptions(SteadyOptions):
    period: PositiveInt = 2000
    """The rounds in a cycle."""


class SeasonsEnv(SteadyEnv):
    """`steady`, with all the rates rising and falling together, so the best arm never changes."""

    options_type = SeasonsOptions

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        season = 0.7 + 0.3 * np.sin(2 * np.pi * self.round / self.options.period)
        return season * super().expected_rewards(context)


@with_defaults(features=6, arms=4)
class TurnOptions(SteadyOptions):
    half_turn: PositiveInt = 10_000
    """The rounds in which the weights come to point the other way."""
    noise: NonNegativeFloat = Field(0.5, le=1e6)
    """The rewards' standard deviation about their means."""


class TurnEnv(_ChangingEnv):
    """Amounts that are linear in the features, with weights that turn steadily.

    Observation: independent standard Gaussians.
    Actions: each has two rows of `weights`, and turns in the plane that they span.
    Rewards: the weights times the context, plus Gaussian noise.
    """

    options_type = TurnOptions

    def draw_problem(self, rng: np.random.Generator) -> None:
        features = self.options.features
        self.weights = rng.normal(size=(2, self.options.arms, features)) / np.sqrt(features)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        angle = np.pi * self.round / self.options.half_turn
        return (np.cos(angle), np.sin(angle)) @ (self.weights @ context)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(expected, self.options.noise)
