"""Families of problems in which most rounds pay nothing."""

import math
from typing import Annotated, Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeInt, field_validator, model_validator

from banditlab.envs.base import BanditEnv
from banditlab.envs.family import Arms, FamilyEnv, FamilyOptions, Features, gaussian_space
from banditlab.limits import LARGEST, MOST_ARMS, MOST_FEATURES
from banditlab.options import Options

Chance = Annotated[float, Field(ge=0, le=1)]
Price = Annotated[float, Field(gt=0, le=LARGEST)]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))  # it cannot overflow


class _CoinsEnv(FamilyEnv):
    """Contexts are standard Gaussian, and each arm's mean is its chance of paying 1."""

    options: Any

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(self.options.features, np.float32)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(len(expected)) < expected).astype(float)


class ClicksOptions(FamilyOptions):
    features: Features = 20
    useful: NonNegativeInt = 5
    """How many of the features, counted from the first, change the rates."""
    arms: Arms = 6
    logit: float = -3.7
    """The log-odds of a click, for an average arm in an average context."""

    @model_validator(mode="after")
    def _useful_features_exist(self) -> Self:
        if self.useful > self.features:
            raise ValueError(f"useful={self.useful} must be at most features={self.features}")
        return self


class ClicksEnv(_CoinsEnv):
    """Click rates near 3%, to which a few of the features matter.

    Observation: independent standard Gaussians.
    Actions: each has one of `biases`, round `logit`, and a row of `weights`; both spread by 0.3.
    Rewards: 1 or 0, with log-odds of the bias plus the weights times the `useful` first features.
    """

    options_type = ClicksOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = ClicksOptions.parse(options)
        super().__init__(gaussian_space(chosen.features), chosen.arms, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        self.biases = rng.normal(self.options.logit, 0.3, self.options.arms)
        self.weights = rng.normal(0, 0.3, (self.options.arms, self.options.useful))

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return _sigmoid(self.biases + self.weights @ context[: self.options.useful])


class BlindOptions(FamilyOptions):
    features: Features = 30
    arms: Arms = 10
    rates: tuple[Chance, Chance] = (0.02, 0.08)
    """The lowest and highest click rates. The others lie evenly between."""

    @field_validator("rates", mode="before")
    @classmethod
    def _has_two_ends(cls, rates: Any) -> Any:
        if isinstance(rates, list | tuple) and len(rates) != 2:
            raise ValueError("give two, the lowest and the highest")
        return rates


class BlindEnv(_CoinsEnv):
    """Fixed click rates, and features that mean nothing.

    Observation: independent standard Gaussians.
    Actions: each has one of `rates`, which are evenly spaced and then shuffled.
    Rewards: 1 or 0, at the arm's rate.
    """

    options_type = BlindOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = BlindOptions.parse(options)
        super().__init__(gaussian_space(chosen.features), chosen.arms, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        low, high = self.options.rates
        self.rates = rng.permutation(np.linspace(low, high, self.options.arms))

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return self.rates


class BernoulliOptions(Options):
    rates: tuple[Chance, ...] = Field((0.1, 0.2), min_length=2, max_length=MOST_ARMS)
    """Each arm's chance of paying 1."""


class BernoulliEnv(BanditEnv):
    """The textbook bandit: a coin for each arm, and no context.

    Observation: one feature, which is always 1.
    Actions: the arms, in the order of `rates`.
    Rewards: 1 or 0, at the arm's rate.
    """

    options_type = BernoulliOptions

    def __init__(self, **options: Any) -> None:
        self.options = BernoulliOptions.parse(options)
        super().__init__(spaces.Box(0, 1, (1,)), len(self.options.rates))

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return np.ones(1, np.float32)

    def expected_rewards(self, context: np.ndarray) -> tuple[float, ...]:
        return self.options.rates

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(len(expected)) < expected).astype(float)


class RevenueOptions(FamilyOptions):
    features: int = Field(6, ge=2, le=MOST_FEATURES)
    """The length of a context. Only the first two features matter."""
    prices: tuple[Price, ...] = Field((0.5, 0.75, 1, 1.5, 2.2), min_length=2, max_length=MOST_ARMS)
    """The price that each arm asks."""


class RevenueEnv(_CoinsEnv):
    """An arm is a price. Few buy, and baskets are log-normal.

    Observation: independent standard Gaussians. The first two, times `weights`, are the logarithm
    of what this customer is willing to pay.
    Actions: one for each of `prices`.
    Rewards: with chance 0.3 sigmoid(4 - 4 price / willing), the price times a basket of mean 1.
    """

    options_type = RevenueOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = RevenueOptions.parse(options)
        self.prices = np.array(chosen.prices, float)
        super().__init__(gaussian_space(chosen.features), len(self.prices), chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        self.weights = rng.normal(0, 0.6 / 1.4, 2)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        willing = math.exp(self.weights @ context[:2])
        return 0.3 * self.prices * _sigmoid(4 - 4 / willing * self.prices)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sales = super().sample_rewards(expected / self.prices, rng)
        return sales * self.prices * rng.lognormal(-0.5, 1, len(sales))
