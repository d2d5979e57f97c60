"""Problems on which an agent is tempted to discard what is real, or to stop looking."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.special import expit

from banditlab.envs.base import BanditEnv
from banditlab.envs.rare import Chance
from banditlab.limits import LARGEST
from banditlab.options import Options

_LARGEST_FEATURE = 1e9  # which no draw reaches


class _AwkwardEnv(BanditEnv):
    """It has four features, and by default pays 1 or 0. Time starts again at a seeded `reset`."""

    options_type: Any
    arms = 3

    def __init__(self, **options: Any) -> None:
        self.options, self.round = self.options_type.parse(options), -1
        super().__init__(spaces.Box(-20, _LARGEST_FEATURE, (4,)), self.arms)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.round = self.round if seed is None else -1
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self.round += 1
        return rng.standard_normal(4, np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return expit(np.array([context[0], -context[0], context[1]], float) - 1)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(len(expected)) < expected).astype(float)


class NightsOptions(Options):
    period: PositiveInt = 1000
    """The rounds in a day, and in a night."""


class NightsEnv(_AwkwardEnv):
    """Only the visitors change: an idle feature is mostly small by day and large by night.

    Observation: standard Gaussians, but for the third feature, which is log-normal.
    Actions: three, with log-odds of the first feature, of minus that, and of the second, less 1.
    Rewards: 1 or 0.
    """

    options_type = NightsOptions

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        context = super().sample_context(rng)
        is_large = rng.random() < (0.95 if self.round // self.options.period % 2 else 0.05)
        context[2] = np.exp(5 + context[2] if is_large else 2 + context[2] / 2)
        return context


class MailingsOptions(Options):
    size: int = Field(2000, ge=1, le=10_000_000)
    """The rounds in a mailing."""


class MailingsEnv(_AwkwardEnv):
    """Nothing changes, but after the first mailing each comes sorted by an idle, skewed feature.

    The observations, actions and rewards are otherwise those of `nights`.
    """

    options_type = MailingsOptions

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        context = super().sample_context(rng)
        mailing, place = divmod(self.round, self.options.size)
        if not place:
            self._skewed = rng.lognormal(5, 1, self.options.size)
            self._skewed = np.sort(self._skewed) if mailing else self._skewed
        context[2] = self._skewed[place]
        return context


class RuinOptions(Options):
    chance: Chance = 0.002
    """Of the loss, each time that the second arm is played."""
    loss: float = Field(5000, ge=0, le=LARGEST)
    """Its size."""


class RuinEnv(_AwkwardEnv):
    """The arm that pays most often now and then loses a fortune.

    Observation: standard Gaussians, which mean nothing.
    Actions: three, which pay at rates of 0.3, 0.4 and 0.2.
    Rewards: 1 or 0; but with `chance`, the second arm pays minus `loss`.
    """

    options_type = RuinOptions
    rates = np.array([0.3, 0.4, 0.2])

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return self.rates - [0, self.options.chance * (self.options.loss + self.rates[1]), 0]

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rewards = super().sample_rewards(self.rates, rng)
        if rng.random() < self.options.chance:
            rewards[1] = -self.options.loss
        return rewards


class BadStartOptions(Options):
    rounds: NonNegativeInt = 60
    """For how long the best arm pays nothing."""


class BadStartEnv(_AwkwardEnv):
    """The best arm pays nothing in the first rounds, and five arms never pay.

    Observation: standard Gaussians, which mean nothing.
    Actions: eight, of which the first three pay at rates of 0.3, 0.5 and 0.1.
    Rewards: 1 or 0.
    """

    options_type, arms = BadStartOptions, 8

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return np.array([0.3, 0.5 * (self.round >= self.options.rounds), 0.1, 0, 0, 0, 0, 0])


class NewcomersOptions(Options):
    at: NonNegativeInt = 5000
    """The rounds before the segment appears."""
    share: Chance = 0.05
    """Its share of the rounds from then on."""


class NewcomersEnv(_AwkwardEnv):
    """A small segment appears late, and for it the worst arm is by far the best.

    Observation: three standard Gaussians, which mean nothing, and a flag for the segment.
    Actions: three, with means of 1, 0 and -1. In the segment the last has 4.
    Rewards: the mean, plus Gaussian noise with a deviation of 0.5.
    """

    options_type = NewcomersOptions

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        context = super().sample_context(rng)
        context[3] = rng.random() < self.options.share and self.round >= self.options.at
        return context

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return np.array([1.0, 0, 4 if context[3] else -1])

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(expected, 0.5)
